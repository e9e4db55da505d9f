"""The recipe `seqtab`: an embedding that sums up a history and predicts what follows it."""
