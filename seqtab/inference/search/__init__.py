"""Searches a table of embeddings, for similar users and for lookalikes."""
