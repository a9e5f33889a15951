"""Matillion's export payloads."""

from reconciler.vendors.matillion.format.envelope import read, recognises, write

__all__ = ["read", "recognises", "write"]
