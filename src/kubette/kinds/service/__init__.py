"""Service, with the addresses and ports that it is given."""
