"""From a waiting run to an order in a worker's hands."""
