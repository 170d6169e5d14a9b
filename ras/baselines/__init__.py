"""Baseline policies and their tuning. They use the same predictor and `Policy` protocol as the actor."""
