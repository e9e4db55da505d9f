"""Formulas: rules that can be written down for a reader, and that generate every term."""
