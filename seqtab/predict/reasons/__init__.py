"""Turns the attributions of a prediction into sentences."""
