"""The training images, for a pass that a fit leaves until its result is asked for."""

import weakref
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np

from ..core.basis import Basis
from ..core.blocks import chosen
from ..core.sizes import is_small
from ..core.stack import Stack
from ..core.variance import was_fitted_to


class Recall:
    """A small stack is copied. A large array is not kept alive, and is checked for changes."""

    def __init__(self, given: Any, stack: Stack, is_copy: bool) -> None:
        self._copy = None
        if is_small(stack.shape):
            self._copy = stack if is_copy else chosen(stack, np.arange(len(stack)))
        self.is_in_memory = self._copy is not None or stack.source.is_resident
        self._given: Callable[[], Any] = lambda: None
        if self._copy is None:
            with suppress(TypeError):  # a list can have no weak reference
                self._given = weakref.ref(given) if self.is_in_memory else lambda: given

    def stack(self, basis: Basis, read: Callable[[Any], Stack]) -> Stack | None:
        """The images, if they are still there as they were."""
        with suppress(OSError, RuntimeError, ValueError):  # a file may be closed, changed or gone
            if (given := self._given()) is not None:
                stack = basis.checked(read(given))
                return stack if was_fitted_to(basis, stack) else None
        return self._copy
