"""What a task works with: variables, secrets and a folder."""
