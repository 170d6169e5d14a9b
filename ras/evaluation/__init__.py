"""Scoring policies on test patients."""
