"""Naming an image by the nearest enrolled one, or calling it unknown.

Images become points, by a method's coefficients or by gradient histograms under within-class
covariance normalisation. The limits beyond which a probe is unknown come from holding images and
labels out of the gallery. Read, in order:

1. `gallery.py`: the enrolled images, and all that is done with them.
2. `spaces.py`: from images to points, by way of `descriptors.py`, `tuning.py` and `wccn.py`.
3. `search.py` and `bounds.py`: the exact nearest neighbours.
4. `folds.py` and `calibration.py`: when a probe is unknown.

Constants that name no other source were set by `python -m benchmarks.recognition`.
"""
