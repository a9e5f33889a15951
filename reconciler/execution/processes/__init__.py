"""The child processes that run attempts, and their supervisor."""
