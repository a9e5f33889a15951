"""Moves rows from one connection to another."""
