"""A module for each format that `io/registry.py` lists."""
