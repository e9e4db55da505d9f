"""The store of finished stages: its keys, leases and pruning, and publishing from it."""
