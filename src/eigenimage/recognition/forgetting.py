"""Take removed images out of a basis, knowing only the coefficients of those that stay.

Left as it was, a basis gives them away: the fitted images' coefficients add up to zero and have a
diagonal scatter, so what the others lack of either is the removed images' own.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from ..core.arrays import Floats
from ..core.basis import Basis
from ..core.energy import share_of
from ..core.fold import from_planes, to_planes
from ..core.moments import scatter_of
from ..core.pixels import Pixels
from ..core.spectrum import Axes, leading, signed
from .search import Indices

OWNED = 0.2
"""A direction is theirs if they hold this much of the rest, beside their usual share."""


def forget(
    basis: Basis, matrices: Pixels, outside: Floats, kept: Indices
) -> tuple[Basis, Pixels, Floats]:
    """The new basis, and on it the kept rows' coefficients and squared lengths outside.

    The first `basis.count` rows are those that it was fitted to, before and after.
    """
    fitted = int(np.sum(kept < basis.count))
    removed = np.delete(matrices[: basis.count], kept[:fitted], axis=0).astype(float)
    old, outside = matrices[kept].astype(float), outside[kept]
    if not len(removed):
        return basis, matrices[kept], outside
    last = basis.second or basis
    # Long lines are whole images, or nearly. The directions of short ones show no picture.
    shows_images = last.fold.r > 1
    if shows_images and not np.ptp(old[: max(1, fitted)], axis=0).any():
        raise ValueError(
            "The method's basis is made of these labels' images, so they cannot be taken out of "
            "it. Fit a new gallery to the images that are to stay."
        )
    fitted = fitted if fitted > 1 else len(kept)
    centre = old[:fitted].mean(axis=0, keepdims=True)
    mean = basis.mean + np.diff(basis.restore(np.concat([0 * centre, centre])), axis=0)[0]
    old -= np.diff(basis.project(np.stack([basis.mean, mean])), axis=0)
    planes = to_planes(old)
    turned: dict[str, Any] = {}
    for name, axes in (("left_axes", last.left_axes), ("right_axes", last.right_axes)):
        if axes is not None:
            lines, theirs = (
                x.mT if name == "left_axes" else x for x in (planes, to_planes(removed))
            )
            room = (
                _not_theirs(scatter_of(theirs, "rows"), axes)
                if shows_images
                else np.eye(lines.shape[-1])
            )
            energies, turn = leading(room.T @ scatter_of(lines[:fitted], "rows") @ room)
            turned[name] = Axes(energies, signed(axes.vectors @ room @ turn))
            lines = lines @ (axes.vectors.T @ turned[name].vectors)
            planes = lines.mT if name == "left_axes" else lines
    new = from_planes(planes, old.ndim == 4)
    inside = _squares(new)
    outside = outside + np.maximum(_squares(old) - inside, 0)
    energy = float(np.sum(inside[:fitted] + outside[:fitted]))
    facts: dict[str, Any] = {
        "count": fitted,
        "energy": energy,
        "share": share_of(inside[:fitted].sum(), energy),
    }
    last = replace(last, **turned, **facts)
    basis = replace(basis, second=last, **facts) if basis.second else last
    return replace(basis, mean=mean), new.astype(matrices.dtype), outside


def _not_theirs(their_scatter: Floats, axes: Axes) -> Floats:
    """Orthonormal combinations of the axes, to which the removed images add next to nothing.

    An axis is a sum of the fitted lines, each times its coefficient over the axis's eigenvalue.
    """
    scale = np.where(np.arange(len(axes.energies)) < axes.rank, axes.energies, np.inf) ** -0.5
    leverages, directions = leading(their_scatter * np.outer(scale, scale))
    share = leverages.mean()
    owned = directions[:, leverages > share + OWNED * (1 - share)] * scale[:, None]
    return np.linalg.qr(owned, mode="complete").Q[:, owned.shape[1] :]


def _squares(matrices: Floats) -> Floats:
    return np.asarray(np.square(matrices).sum(axis=tuple(range(1, matrices.ndim))))
