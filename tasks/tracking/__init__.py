"""Shows and records a run: on the terminal, in Weights & Biases, and in `run.json`."""
