"""Recognition: exact search, the self-tuned description of an image, and the gallery."""
