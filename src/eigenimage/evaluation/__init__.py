"""Measuring methods: comparisons on users' images, and the papers' tables.

A basis is fitted once for each split, at its largest size, and every smaller size is a slice of it.
Settings are chosen on the training images alone. Read, in order:

1. `comparison.py`: `compare`, from end to end.
2. `subset.py` and `protocols.py`: which images train, and which are tested.
3. `settings.py`, `sweep.py` and `slices.py`: what is fitted, and how all its slices are measured.
4. `storage.py`, `accuracy.py` and `recognition.py`: the tables. `advice.py` puts them in words.
5. `papers.py`, which stands alone.
"""
