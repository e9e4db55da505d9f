"""Reads files, folders, databases and frames into typed tables.

`files` finds the files, `formats` opens them, and `staging` loads their cells into DuckDB. `times`
and `numbers` work out how those are spelled, and `values` types them. `reader` runs these steps.
"""
