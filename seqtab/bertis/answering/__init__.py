"""Fills in a missing term by ranking the values that a network and the exact rules propose."""
