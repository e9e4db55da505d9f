"""The transformer encoder that every model shares."""
