"""Files: a module a format, the lazy stack, and the container for all that we save."""
