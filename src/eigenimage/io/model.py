"""A fitted model as a file. See docs/formats/model.md."""

from collections.abc import Iterable, Iterator
from dataclasses import asdict, dataclass, field, replace
from typing import Any, Self

import numpy as np

from ..core.arrays import Floats
from ..core.basis import Basis, History, mode_names
from ..core.fold import Fold
from ..core.gram import BOTH_SIDES, Side
from ..core.moments import Moments
from ..core.preparation import Preparation
from ..core.recipe import Recipe
from ..core.spectrum import Eigenpairs
from ..core.variance import with_plain_variances
from .container import VERSION, Container, Member, write_container
from .paths import StrPath

KIND = "model"
_FIELDS = {
    "count": int,
    "energy": float,
    "share_is_exact": bool,
    "sweeps": int,
    "converged": bool,
}
_FLAGS = ("variances_are_exact", "whiten", "is_discriminant")
"""Which version 1 lacks."""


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
            "kept_share": basis.explained_ratio,
            "kept_share_is_exact": basis.share_is_exact,
            "compression_ratio": basis.compression_ratio,
        }
        settings = {name: self.recipe.parameters.get(name) for name in ("r", "direction", "whiten")}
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
            version=VERSION,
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


def basis_meta(basis: Basis) -> dict[str, Any]:
    """The part of a basis that goes in a container's JSON."""
    fields = {name: getattr(basis, name) for name in (*_FIELDS, *_FLAGS)}
    fields["share"] = basis.explained_ratio
    return fields | {
        "fold": asdict(basis.fold),
        "second": basis.second and basis_meta(basis.second),
    }


def basis_members(basis: Basis, prefix: str = "") -> Iterator[Member]:
    """The arrays of a basis, named under `prefix`."""
    yield f"{prefix}mean", basis.mean
    for name, array in (("unseen", basis.unseen), ("variances", basis.variances)):
        if array is not None:
            yield prefix + name, array
    for name, mode in zip(mode_names(len(basis.modes)), basis.modes, strict=True):
        if mode:
            yield prefix + name, mode.vectors
            yield f"{prefix}{name}_energies", mode.values
    # The scatter of folded lines would dwarf the rest of the file.
    if (
        basis.history
        and basis.history.moments
        and basis.fold.r == 1
        and not basis.fold.joins_channels
    ):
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

    def mode(name: str, length: int) -> Eigenpairs | None:
        if prefix + name not in box:
            return None
        values = floats(f"{name}_energies")
        return Eigenpairs(values, floats(name, length, len(values)))

    fields = {name: kind(meta[name]) for name, kind in _FIELDS.items()}
    fields |= {name: bool(meta[name]) for name in _FLAGS if name in meta}
    mean, fold = floats("mean"), Fold(**meta["fold"])
    names = mode_names(mean.ndim if f"{prefix}axis1" in box else 2)
    basis = Basis(mean, modes=(None,) * len(names), fold=fold, **fields)
    scatters: dict[Side, Floats] = {
        side: floats(f"{side}_scatter", length, length)
        for side, length in zip(BOTH_SIDES, basis.lengths, strict=False)
        if f"{prefix}{side}_scatter" in box
    }
    basis = replace(
        basis,
        modes=tuple(map(mode, names, basis.lengths, strict=False)),
        explained_ratio=float(meta["share"]),
        second=meta["second"] and read_basis(box, meta["second"], f"{prefix}second/"),
        history=History(Moments(basis.count, mean, scatters, fold)) if scatters else None,
    )
    if f"{prefix}unseen" in box:
        basis = replace(basis, unseen=box[f"{prefix}unseen"].astype(bool).reshape(mean.shape))
    if f"{prefix}variances" in box or basis.whiten:
        basis = replace(basis, variances=floats("variances", *basis.coefficient_shape))
    return with_plain_variances(basis)
