"""The in-memory cohort: records, splits, scaling, features and censoring. Imports no torch."""
