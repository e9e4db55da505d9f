"""Finds tables where they live, and turns each into local files that the formats can read.

A folder, a glob and an S3 prefix give their files. A Postgres table and a Delta table give one
Parquet file, their snapshot. `copies.Copies` is the way in.
"""
