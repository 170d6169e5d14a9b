"""`ras benchmark`: every method over several seeds."""
