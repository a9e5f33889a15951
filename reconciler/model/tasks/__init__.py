"""The kinds of task, as users write them."""
