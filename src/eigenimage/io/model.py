"""A fitted model as a file. See docs/formats/model.md."""

from collections.abc import Iterable, Iterator
from dataclasses import asdict, dataclass, field
from typing import Any, Self

import numpy as np

from ..core.arrays import Floats
from ..core.basis import Basis, History
from ..core.fold import Fold
from ..core.gram import BOTH_SIDES, Side
from ..core.moments import Moments
from ..core.preparation import Preparation
from ..core.recipe import Recipe
from ..core.spectrum import Axes
from .container import Container, Member, write_container
from .paths import StrPath

KIND = "model"
_FACTS = {
    "count": int,
    "energy": float,
    "share": float,
    "share_is_exact": bool,
    "sweeps": int,
    "converged": bool,
}


@dataclass(frozen=True)
class Model:
    """A basis, how it was fitted, and what is done to images before it sees them."""

    recipe: Recipe
    basis: Basis
    preparation: Preparation
    estimator: dict[str, Any] = field(default_factory=dict)
    """What only a scikit-learn estimator needs to know."""

    @property
    def summary(self) -> dict[str, Any]:
        basis = self.basis
        summary = {
            "method": self.recipe.method,
            "images": basis.count,
            "image_shape": basis.mean.shape,
            "components": basis.ranks,
            "coefficient_shape": basis.coefficient_shape,
            "kept_share": basis.share,
            "kept_share_is_exact": basis.share_is_exact,
            "compression_ratio": basis.compression_ratio,
        }
        settings = {name: self.recipe.parameters.get(name) for name in ("r", "direction")}
        iteration = {"sweeps": basis.sweeps, "converged": basis.converged} if basis.sweeps else {}
        optional = settings | asdict(self.preparation)
        return summary | {name: value for name, value in optional.items() if value} | iteration

    def save(self, path: StrPath, *, overwrite: bool, inputs: Iterable[StrPath] = ()) -> None:
        meta = {
            "recipe": asdict(self.recipe),
            "basis": basis_meta(self.basis),
            "preparation": asdict(self.preparation),
            "estimator": self.estimator,
            "summary": self.summary,
        }
        write_container(
            path,
            KIND,
            meta,
            basis_members(self.basis),
            version=basis_version(self.basis),
            overwrite=overwrite,
            inputs=inputs,
        )

    @classmethod
    def load(cls, path: StrPath) -> Self:
        with Container(path, KIND) as box:
            try:
                return cls(
                    Recipe(**box.meta["recipe"]),
                    read_basis(box, box.meta["basis"]),
                    Preparation(**box.meta["preparation"]),
                    dict(box.meta["estimator"]),
                )
            except (KeyError, TypeError) as error:
                raise ValueError(f"{path} is not a valid model: {error!r}.") from error


def basis_version(basis: Basis) -> int:
    """The oldest format that holds it, so that older releases open what they can use rightly."""
    return 1 if basis.unseen is None else 2


def basis_meta(basis: Basis) -> dict[str, Any]:
    """The part of a basis that goes in a container's JSON."""
    facts = {name: getattr(basis, name) for name in _FACTS}
    return facts | {"fold": asdict(basis.fold), "second": basis.second and basis_meta(basis.second)}


def basis_members(basis: Basis, prefix: str = "") -> Iterator[Member]:
    """The arrays of a basis, named under `prefix`."""
    yield f"{prefix}mean", basis.mean
    if basis.unseen is not None:
        yield f"{prefix}unseen", basis.unseen
    for side, axes in (("left", basis.left_axes), ("right", basis.right_axes)):
        if axes:
            yield f"{prefix}{side}", axes.vectors
            yield f"{prefix}{side}_energies", axes.energies
    # The scatter of folded lines would dwarf the rest of the file.
    if basis.history and basis.history.moments and basis.fold.r == 1:
        for name, scatter in basis.history.moments.scatters.items():
            yield f"{prefix}{name}_scatter", scatter
    if basis.second:
        yield from basis_members(basis.second, f"{prefix}second/")


def read_basis(box: Container, meta: dict[str, Any], prefix: str = "") -> Basis:
    """The basis that `basis_meta` and `basis_members` stored."""

    def floats(name: str, *lengths: int) -> Floats:
        array = box[prefix + name]
        if array.dtype != np.float64 or array.shape[: len(lengths)] != lengths or not array.size:
            raise TypeError(f"{prefix}{name} is {array.dtype} of shape {array.shape}")
        return array

    def axes(side: str, length: int) -> Axes | None:
        if prefix + side not in box:
            return None
        energies = floats(f"{side}_energies")
        return Axes(energies, floats(side, length, len(energies)))

    mean, fold = floats("mean"), Fold(**meta["fold"])
    h, w = fold.shape(*mean.shape[:2])
    facts = {name: kind(meta[name]) for name, kind in _FACTS.items()}
    scatters: dict[Side, Floats] = {
        side: floats(f"{side}_scatter", length, length)
        for side, length in zip(BOTH_SIDES, (h, w), strict=True)
        if f"{prefix}{side}_scatter" in box
    }
    return Basis(
        mean,
        left_axes=axes("left", h),
        right_axes=axes("right", w),
        fold=fold,
        unseen=box[f"{prefix}unseen"].astype(bool).reshape(mean.shape)
        if f"{prefix}unseen" in box
        else None,
        second=meta["second"] and read_basis(box, meta["second"], f"{prefix}second/"),
        history=History(Moments(facts["count"], mean, scatters, fold)) if scatters else None,
        **facts,
    )
