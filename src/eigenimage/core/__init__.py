"""The mathematics, and the stack that it works on.

Every method is one map, coefficients = Lᵀ · fold(image − mean) · R, fitted from sums over blocks of
images. Read, in order:

1. `methods.py` and `discriminant.py`: each method, as a function from a stack to a `Basis`.
2. `basis.py`: that fitted value. `variance.py` measures it, and `ranks.py` cuts it to size.
3. `moments.py`: the scatter matrices. `multilinear.py`, `principal.py` and `fisher.py` solve them.
4. `stack.py`, `blocks.py` and `executors.py`: where the blocks come from, and who works on them.
5. `gram.py` and `projector.py`: the products themselves, which `kernel/` repeats in compiled loops.
"""
