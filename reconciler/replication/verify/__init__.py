"""Compares loaded tables with their sources, and repairs them."""
