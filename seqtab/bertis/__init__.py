"""The `bertis` flow: models that embed integer sequences and fill in their missing terms."""
