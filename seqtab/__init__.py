"""Self-supervised embeddings of event logs. The docs name what is public; the rest is internal."""
