"""The `sql` task."""
