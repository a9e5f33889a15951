"""REPLICATE and CHECKCACHE, the statements that stand for a task."""
