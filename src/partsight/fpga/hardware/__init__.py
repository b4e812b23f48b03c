"""The core in Amaranth: the front end, the network engine and the top-level module."""
