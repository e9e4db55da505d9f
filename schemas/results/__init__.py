"""What runs and sweeps measure and record."""
