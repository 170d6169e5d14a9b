"""The batched environment, its visit simulator, and the sources of patients and results."""
