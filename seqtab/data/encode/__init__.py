"""The encode stage: vocabularies, scalers, and the arrays that models read."""
