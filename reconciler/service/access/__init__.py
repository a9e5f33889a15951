"""Tokens and keys, and what each role may do."""
