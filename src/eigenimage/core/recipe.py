"""A method and its settings as a plain value, which files can hold and commands can build."""

import inspect
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

from . import methods
from .basis import Basis
from .door import as_stack
from .imputation import fit_with_gaps
from .missing import MissingPixelsError

METHODS: dict[str, Callable[..., Basis]] = {
    "eigenimage": methods.eigenimage,
    "glram": methods.glram,
    "2dpca": methods.two_dpca,
    "e2dpca": methods.e2dpca,
    "eigenfaces": methods.eigenfaces,
    "twostage": methods.two_stage,
}


@dataclass(frozen=True)
class Recipe:
    method: str
    parameters: dict[str, Any]
    """The keyword arguments of the method's function."""

    def __post_init__(self) -> None:
        if self.method not in METHODS:
            raise ValueError(
                f"There is no method {self.method!r}. Choose from {', '.join(METHODS)}."
            )

    @property
    def settings(self) -> dict[str, Any]:
        """Every parameter of the method, at its default where none was given."""
        _, *parameters = inspect.signature(METHODS[self.method]).parameters.values()
        defaults = {each.name: each.default for each in parameters if each.name != "earlier"}
        return defaults | self.parameters

    def fit(self, images: Any, after: Basis | None = None, /, **more: Any) -> Basis:
        """Fit the method, the longer way round if any pixels turn out to be missing."""
        stack, method = as_stack(images), partial(METHODS[self.method], **self.parameters, **more)
        if stack.metadata.missing is None:
            with suppress(MissingPixelsError):
                return method(stack)
        return fit_with_gaps(method, stack, after)

    def extend(self, basis: Basis, images: Any) -> Basis:
        """The basis of a one-pass method after more images."""
        history = basis.history
        if history is None:
            raise ValueError(
                "This model cannot take more images: what it would go on from is too large to "
                "keep after fit, or to save. Fit again, or give every batch to partial_fit."
            )
        return self.fit(basis.checked(images), basis, earlier=history)
