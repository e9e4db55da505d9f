"""Histories, aggregates and value counts: what both the models and the trees read."""
