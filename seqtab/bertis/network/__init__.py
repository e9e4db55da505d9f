"""The model `bertis`: its inputs, its network and its training batches."""
