"""The families of exact rules, one to a module."""
