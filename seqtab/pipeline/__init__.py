"""The stages of each flow, and the one place where they are wired together."""
