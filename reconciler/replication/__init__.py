"""Copying tables, and checking the copies."""
