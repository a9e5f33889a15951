"""Schedules that wait for the results of other jobs."""
