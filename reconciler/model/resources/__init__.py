"""The kinds of resource, as users write them."""
