"""Results as text, JSON or Markdown."""
