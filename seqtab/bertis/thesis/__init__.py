"""The model `bertis-thesis`: the network and preprocessing of Lackner's thesis, "BERTIS"."""
