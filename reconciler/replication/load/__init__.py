"""Brings one destination table in line with its source, in one transaction."""
