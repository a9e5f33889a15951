"""CData Sync: its job bodies as a format, its API, and its server as a target."""
