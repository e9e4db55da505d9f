"""The downstream tasks of the bertis flow."""
