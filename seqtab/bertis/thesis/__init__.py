"""The network and the preprocessing of the BERTIS thesis, as it describes them."""
