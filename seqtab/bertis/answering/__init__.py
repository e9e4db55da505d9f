"""Answers a question about a missing term, by ranking what networks and rules propose."""
