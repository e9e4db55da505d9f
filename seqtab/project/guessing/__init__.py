"""Guesses what tables and their columns are, from their values and the usual words of the field."""
