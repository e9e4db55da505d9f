"""The models of event logs with a table of user attributes."""
