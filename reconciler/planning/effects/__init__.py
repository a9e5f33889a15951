"""What a plan will do to schedules, runs and tables."""
