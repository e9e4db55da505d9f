"""Finding bots with known humans alone, at a promised false-positive rate."""
