"""A Matillion instance as the target of a plan."""
