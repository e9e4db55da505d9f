"""The paper's three models, which are one network under three recipes."""
