"""Pydantic models of everything seqtab reads or stores. Internal."""
