"""Reads and checks files of integer sequences and their labels."""
