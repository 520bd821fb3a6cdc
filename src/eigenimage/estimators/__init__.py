"""The methods, the recogniser and the outlier detector under scikit-learn's conventions.

They hold no mathematics. Read `base.py`, then `families.py` and `methods.py`; `inputs.py` turns
scikit-learn's `X` into a stack.
"""
