"""Metrics and statistics on NumPy arrays. This package does not import torch."""
