"""The report of a run: what it says, its plots, and its forms as a page and as text."""
