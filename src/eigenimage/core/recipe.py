"""A method and its settings as a plain value, which files can hold and commands can build."""

import inspect
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import Any

import numpy as np

from . import discriminant, methods
from .basis import Basis, History
from .blocks import loaded_if_small
from .conversion import as_samples, as_stack
from .imputation import fit_with_gaps
from .missing import MissingPixelsError, read_with_nan
from .sizes import is_small
from .stack import Stack
from .variance import with_plain_variances, with_variances
from .volumes import as_volumes

METHODS: dict[str, Callable[..., Basis]] = {
    "eigenimage": methods.eigenimage,
    "glram": methods.glram,
    "2dpca": methods.two_dpca,
    "e2dpca": methods.e2dpca,
    "eigenfaces": methods.eigenfaces,
    "twostage": methods.two_stage,
    "mpca": methods.mpca,
    "fisherfaces": discriminant.fisherfaces,
    "2dlda": discriminant.two_dlda,
}
SUPERVISED = ("fisherfaces", "2dlda")
REFITTED_IMAGES = 2**14
"""While batches add up to a small stack of no more images, fitting them all takes milliseconds."""


@dataclass(frozen=True)
class Recipe:
    method: str
    parameters: dict[str, Any]
    """The keyword arguments of the method's function, and perhaps `whiten`."""

    def __post_init__(self) -> None:
        if self.method not in METHODS:
            raise ValueError(
                f"There is no method {self.method!r}. Choose from {', '.join(METHODS)}."
            )

    @property
    def settings(self) -> dict[str, Any]:
        """Every parameter of the method, at its default where none was given."""
        return _defaults(self.method) | self.parameters

    def samples(self, images: Any) -> Stack:
        """The images as the method takes them. MPCA takes a hyperstack's volumes whole."""
        if self.method != "mpca":
            return as_stack(images)
        stack, wanted = as_samples(images), self.settings["n_components"]
        is_for_planes = np.size(wanted) == stack.ndim - 1
        return stack if is_for_planes or len(stack.metadata.axes) < 2 else as_volumes(stack)

    def fit(self, images: Any, variances: bool = True) -> Basis:
        """Without `variances`, they are left out where they would take another pass."""
        return self._fit(self.samples(images), None, variances)

    def extend(self, basis: Basis | None, images: Any) -> Basis:
        """The basis of a one-pass method after more images, or after its first ones."""
        history = basis.history if basis else History()
        if history is None:
            raise ValueError(
                "This model cannot take more images: what it would go on from is too large to "
                "keep after fit, or to save. Fit again, or give every batch to partial_fit."
            )
        if basis and isinstance(wanted := self.parameters.get("n_components"), str):
            raise ValueError(f"{wanted!r} needs all images at once. Use fit, or explicit ranks.")
        stack = basis.checked(images) if basis else self.samples(images)
        held = [] if history.batches is None else [history.batches]
        count = sum(map(len, held)) + len(stack)
        is_few = count <= REFITTED_IMAGES and is_small((count, *stack.shape[1:]))
        if not is_few or (basis and not held):
            return self._fit(stack, basis, earlier=history)
        batches = np.concat([*held, read_with_nan(stack)])
        basis = self._fit(as_stack(batches), None, earlier=History())
        return replace(basis, history=replace(basis.history or History(), batches=batches))

    def _fit(self, stack: Stack, after: Basis | None, variances: bool = True, **more: Any) -> Basis:
        parameters = self.parameters | more
        whiten = parameters.pop("whiten", False)
        if not isinstance(whiten, bool | np.bool_):
            raise ValueError(f"whiten must be True or False, got {whiten!r}.")
        stack = loaded_if_small(stack)
        basis = _around_gaps(partial(METHODS[self.method], **parameters), stack, after)
        if not (variances or whiten):
            return with_plain_variances(basis)
        basis = with_variances(basis, stack, after, exact=bool(whiten))
        return replace(basis, whiten=True) if whiten else basis


def _around_gaps(method: Callable[[Stack], Basis], stack: Stack, after: Basis | None) -> Basis:
    """Fit the method, the longer way round if any pixels turn out to be missing."""
    if stack.metadata.missing is None:
        with suppress(MissingPixelsError):
            return method(stack)
    return with_variances(fit_with_gaps(method, stack, after), stack, after, exact=True)


@cache
def _defaults(method: str) -> dict[str, Any]:
    _, *parameters = inspect.signature(METHODS[method]).parameters.values()
    defaults = {each.name: each.default for each in parameters if each.name != "earlier"}
    return defaults if method in SUPERVISED else defaults | {"whiten": False}
