"""Running policies in the batched environment, and storing the transitions."""
