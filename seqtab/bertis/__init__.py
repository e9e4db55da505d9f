"""The models of integer sequences."""
