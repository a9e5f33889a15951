"""DryvIQ: its schedule block as a format, and its API."""
