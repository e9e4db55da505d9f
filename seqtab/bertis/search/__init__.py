"""The wide search, which looks for a formula among chains of transforms and known sequences."""
