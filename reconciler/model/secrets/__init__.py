"""Finds secrets in resources, and hides them."""
