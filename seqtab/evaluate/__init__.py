"""Probes, bot clusters and the tables that compare models."""
