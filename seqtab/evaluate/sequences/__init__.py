"""Measures the models of integer sequences on their downstream tasks."""
