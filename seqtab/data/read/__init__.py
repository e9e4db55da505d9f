"""Reads files, folders, databases and frames into typed tables."""
