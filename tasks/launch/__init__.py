"""Starts other processes: torchrun, tasks on Ray, and the local Prefect server."""
