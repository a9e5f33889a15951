"""What has been applied: resources, revisions and sources."""
