"""Runs a whole project from Python, for `seqtab.run`."""
