"""What the scheduler keeps: runs, slots, positions and notices."""
