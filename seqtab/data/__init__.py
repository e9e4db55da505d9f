"""Files to tables to arrays."""
