"""The networks. Their times are fractions of the horizon, and their values are scaled."""
