"""Any scikit-learn transformer as a function from images to features."""

import math
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from ..core.missing import read_with_nan
from ..core.stack import Stack


def check_transformer(method: Any) -> None:
    if isinstance(method, type) or not all(hasattr(method, x) for x in ("fit", "transform")):
        raise ValueError(
            "A method must be a transformer with fit and transform, such as TwoDPCA(8) or "
            f"scikit-learn's PCA(40), not {method!r}."
        )


@dataclass(frozen=True)
class Features:
    """A fitted transformer. It is given arrays, with NaN for missing pixels."""

    transformer: Any
    takes_rows: bool

    @classmethod
    def fit(cls, unfitted: Any, stack: Stack, labels: NDArray[Any]) -> Self:
        """Fit it in place: to the images as they are or, if it refuses those, to flat rows."""
        if stack.shape[2:] != (1,):
            try:
                return cls(unfitted, takes_rows=False)._fitted(stack, labels)
            except ValueError as refusal:
                try:
                    return cls(unfitted, takes_rows=True)._fitted(stack, labels)
                except ValueError as error:
                    raise error from refusal
        return cls(unfitted, takes_rows=True)._fitted(stack, labels)

    def __call__(self, stack: Stack) -> NDArray[Any]:
        """(n, k)."""
        return self._checked(self.transformer.transform(self._input(stack)), len(stack))

    def _fitted(self, stack: Stack, labels: NDArray[Any]) -> Self:
        images = self._input(stack)
        self.transformer.fit(images, labels)
        self._checked(self.transformer.transform(images[:2]), len(images[:2]))
        return self

    def _input(self, stack: Stack) -> NDArray[Any]:
        images = read_with_nan(stack)
        return images.reshape(len(images), -1) if self.takes_rows else images

    def _checked(self, given: Any, count: int) -> NDArray[Any]:
        features = np.asarray(given.toarray() if hasattr(given, "toarray") else given, float)
        name = type(self.transformer).__name__
        if features.shape[:1] != (count,) or not math.prod(features.shape):
            raise ValueError(f"{name} gave features shaped {features.shape} for {count} images.")
        if not np.isfinite(features).all():
            raise ValueError(f"{name} gave features that are NaN or infinite.")
        return features.reshape(count, -1)
