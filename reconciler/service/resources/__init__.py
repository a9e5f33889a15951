"""Planning, applying, editing and exporting resources."""
