"""The default model, `bertis`: its input features, its network and its training batches."""
