"""Jobs that are drawn as components."""
