"""The default model, `seqtab`: an embedding that sums up a history and predicts what follows.

Start at `model.py`. `batches.py` builds the inputs and targets, and `network.py` has the network.
"""
