"""Fitting the reference, the predictor and the policy."""
