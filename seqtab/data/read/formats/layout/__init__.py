"""Finds the table in a text file or a sheet: below any title, and above any footer."""
