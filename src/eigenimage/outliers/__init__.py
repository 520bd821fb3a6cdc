"""Find the odd image out, by what the good images' subspace leaves of it.

`features.py` adds that residual up along lines and over squares, and `detector.py` learns on
held-out images how large each sum gets by chance.
"""
