"""Vendors' servers as targets. They have no transactions, so each object is written and read back."""
