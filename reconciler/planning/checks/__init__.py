"""The reasons to refuse a plan, or to warn of it."""
