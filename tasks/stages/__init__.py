"""Runs the stages of a pipeline as Prefect tasks."""
