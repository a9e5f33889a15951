"""Matillion's components as SQL, in the dialect of the warehouse that they were drawn for."""
