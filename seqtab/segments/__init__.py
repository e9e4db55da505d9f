"""Groups users by their behaviour, and names each group."""
