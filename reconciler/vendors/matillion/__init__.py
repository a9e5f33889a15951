"""Matillion ETL: its exports as a format, a compiler for its jobs, its API, and its server as a target."""
