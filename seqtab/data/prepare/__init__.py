"""The ingest and validate stages, and the labels and samples that they produce."""
