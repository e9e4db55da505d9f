"""Prefect flows. Internal: run them through the CLI or a deployment."""
