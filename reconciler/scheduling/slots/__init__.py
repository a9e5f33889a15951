"""The times at which schedules are due, and the runs that these become."""
