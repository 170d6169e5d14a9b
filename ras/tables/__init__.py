"""Files to typed tables. Knows nothing about patients, and imports no torch."""
