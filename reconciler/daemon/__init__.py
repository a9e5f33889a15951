"""The long-running process: its loop, syncing from the source, and housekeeping."""
