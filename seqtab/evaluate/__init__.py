"""Measuring embeddings: the linear probe, its baselines, intervals and the table of results."""
