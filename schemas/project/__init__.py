"""The keys of the project file."""
