"""`ras.load`: recommendations and risks from a saved run."""
