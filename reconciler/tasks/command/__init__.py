"""The `command` task, and the processes that it starts."""
