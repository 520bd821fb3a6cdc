"""The codec's compiled loops. Read `symbols.py` first: `pixels.py` and `coefficients.py` use it."""
