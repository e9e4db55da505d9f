"""Serves a model folder over HTTP, for `seqtab api`."""
