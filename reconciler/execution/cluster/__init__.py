"""Running attempts on several machines that share a PostgreSQL state."""
