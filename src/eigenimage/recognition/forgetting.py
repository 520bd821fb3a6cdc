"""Take removed images out of a basis, knowing only the coefficients of those that stay.

Left as it was, a basis gives them away: the fitted images' coefficients add up to zero and have a
diagonal scatter, so what the others lack of either is the removed images' own.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from ..core.arrays import Floats, to_host
from ..core.basis import NO_VARIANCE, Basis
from ..core.fold import mode_product
from ..core.gram import scatter_along
from ..core.pixels import Pixels
from ..core.spectrum import Eigenpairs, leading, signed
from ..core.threads import single_blas_thread
from ..core.variance import explained_ratio, with_squares
from .search import Indices

OWNED = 0.2
"""A direction is theirs if they hold this much of the rest, beside their usual share."""


@single_blas_thread()
def forget(
    basis: Basis, matrices: Pixels, outside: Floats, kept: Indices
) -> tuple[Basis, Pixels, Floats]:
    """The new basis, and on it the kept rows' coefficients and squared lengths outside.

    The first `basis.count` rows are those that it was fitted to, before and after.
    """
    fitted = int(np.sum(kept < basis.count))
    if fitted == basis.count:
        return basis, matrices[kept], outside[kept]
    plain = matrices * basis.deviations
    before, old = plain[: basis.count], plain[kept]
    whiten, basis = basis.whiten, replace(basis, whiten=False)
    last = basis.second or basis
    # Long lines are whole images, or nearly. The directions of short ones show no picture.
    shows_images = last.fold.r > 1
    if shows_images and not np.ptp(old[: max(1, fitted)], axis=0).any():
        raise ValueError(
            "The method's basis is made of these labels' images, so they cannot be taken out of "
            "it. Fit a new gallery to the images that are to stay."
        )
    removed = np.delete(before, kept[:fitted], axis=0)
    fitted = fitted if fitted > 1 else len(kept)
    centre = old[:fitted].mean(axis=0, keepdims=True)
    mean = basis.mean + np.diff(basis.restore(np.concat([0 * centre, centre])), axis=0)[0]
    old -= np.diff(basis.project(np.stack([basis.mean, mean])), axis=0)
    new, modes = old, list(last.modes)
    for index, mode in enumerate(last.modes):
        if mode is not None:
            theirs, all_lines = (_scatter(x, index) for x in (removed, before))
            room = _not_theirs(theirs, all_lines) if shows_images else np.eye(len(theirs))
            values, rotation = leading(room.T @ _scatter(new[:fitted], index) @ room)
            vectors = mode.vectors @ (rotation := room @ rotation)
            modes[index] = Eigenpairs(values, signed(vectors))
            signs = np.where(np.vecdot(vectors.T, signed(vectors).T) < 0, -1, 1)
            new = mode_product(new, rotation * signs, index + 1)
    inside, outside = _squares(new), outside[kept]
    fields: dict[str, Any] = {"count": fitted, "variances": None}
    if whiten or basis.is_discriminant:  # what lies outside the basis is not known
        fields["energy"] = basis.energy * fitted / basis.count
    else:
        outside = outside + np.maximum(_squares(old) - inside, 0)
        fields["energy"] = float(np.sum(inside[:fitted] + outside[:fitted]))
        fields["explained_ratio"] = explained_ratio(inside[:fitted].sum(), fields["energy"])
    last = replace(last, modes=tuple(modes), **fields)
    basis = replace(basis, second=last, **fields) if basis.second else last
    basis = with_squares(
        replace(basis, mean=mean, whiten=whiten), np.sum(new[:fitted] ** 2, axis=0)
    )
    return basis, (new / basis.deviations).astype(matrices.dtype), outside


def _not_theirs(their_scatter: Floats, whole_scatter: Floats) -> Floats:
    """Orthonormal combinations of the directions, to which the removed images add next to nothing.

    A direction is a sum of the fitted lines, each times its coefficient over the eigenvalue.
    """
    values = whole_scatter.diagonal()
    scale = np.where(values > NO_VARIANCE * values.max(), values, np.inf) ** -0.5
    leverages, directions = leading(their_scatter * np.outer(scale, scale))
    usual = leverages.mean()
    owned = directions[:, leverages > usual + OWNED * (1 - usual)] * scale[:, None]
    return np.linalg.qr(owned, mode="complete").Q[:, owned.shape[1] :]


def _scatter(matrices: Floats, mode: int) -> Floats:
    return to_host(scatter_along(matrices, mode + 1))


def _squares(matrices: Floats) -> Floats:
    return np.asarray(np.square(matrices).sum(axis=tuple(range(1, matrices.ndim))))
