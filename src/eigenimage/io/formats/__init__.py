"""A module for each format that `io/registry.py` lists.

Each is an adapter around the format's own library. `npy.py` is the one to read first.
"""
