"""How jobs and sources stand now, and why."""
