"""Rows as Arrow batches, and exact casts between their types."""
