"""The experiments of the two papers, with the figures that they print."""

from collections.abc import Callable, Iterator
from functools import partial
from time import perf_counter
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..core.basis import Basis
from ..core.conversion import as_stack
from ..core.methods import e2dpca, eigenfaces, eigenimage, glram, two_dpca
from ..core.quality import psnr
from ..core.stack import Stack
from ..recognition.search import Index
from .contenders import timed

type Fit = Callable[[Stack], Basis]
type Row = dict[str, Any]

TIMED_RUNS = 30
"""Enough to outlast the BLAS threads that spin on after a fit."""
CLEARLY_LESS = 0.8
"""Times of a few milliseconds move by about a fifth between runs."""

# Method, fit, and the paper's PSNR and compression ratio.
EIGENIMAGES_TABLE_1: list[tuple[str, Fit, float, float]] = [
    ("PCA", partial(eigenfaces, n_components=32), 25.19, 11.39),
    ("2DPCA, rows", partial(two_dpca, n_components=6), 24.96, 10.64),
    ("GLRAM", partial(glram, n_components=(18, 18)), 28.60, 12.42),
    ("Eigenimage", partial(eigenimage, n_components=(18, 18)), 28.58, 12.42),
]

# Method, fit, and the paper's accuracy in %.
_TWO_DPCA: list[tuple[str, Fit, float]] = [
    ("2DPCA, rows", partial(two_dpca, n_components=8), 91.5),
    ("2DPCA, columns", partial(two_dpca, n_components=4, direction="columns"), 91.5),
]
E2DPCA_TABLE_1: list[tuple[str, Fit, float]] = [
    ("PCA", partial(eigenfaces, n_components=34), 85.0),
    *_TWO_DPCA,
    ("(2D)²PCA", partial(eigenimage, n_components=(16, 16)), 92.0),
    ("E2DPCA, rows, r = 21", partial(e2dpca, n_components=20, r=21), 93.0),
    ("E2DPCA, columns, r = 6", partial(e2dpca, n_components=18, r=6, direction="columns"), 92.5),
]
E2DPCA_TABLE_2: list[tuple[str, Fit, float]] = [
    *_TWO_DPCA,
    ("(2D)²PCA", partial(eigenimage, n_components=(12, 12)), 91.5),
    ("E2DPCA, rows, r = 23", partial(e2dpca, n_components=10, r=23), 91.5),
    ("E2DPCA, columns, r = 23", partial(e2dpca, n_components=16, r=23, direction="columns"), 91.5),
]


def reconstruction_rows(cropped: NDArray[np.uint8]) -> Iterator[Row]:
    """Fit and reconstruct all the images."""
    for method, fit, paper_psnr, paper_ratio in EIGENIMAGES_TABLE_1:
        start = perf_counter()
        basis = fit(as_stack(cropped))
        yield {
            "method": method,
            "components": basis.ranks,
            "paper_psnr": paper_psnr,
            "psnr": psnr(cropped, basis.reconstruct(cropped)),
            "paper_ratio": paper_ratio,
            "ratio": basis.compression_ratio,
            "seconds": perf_counter() - start,
        }


def recognition_rows(orl: NDArray[np.uint8], table: list[tuple[str, Fit, float]]) -> Iterator[Row]:
    """Train on each person's first five images, and match the last five by nearest neighbour."""
    person, shot = np.divmod(np.arange(len(orl)), 10)
    training, test = as_stack(orl[shot < 5]), orl[shot >= 5]
    for method, fit, paper_accuracy in table:
        fit(training)  # which loads the kernel, so that no import is timed
        basis, fitting = timed(partial(fit, training))
        index = Index(basis.project(training))
        probes, projecting = timed(partial(basis.project, test), TIMED_RUNS)
        matches, searching = timed(partial(index.search, probes), TIMED_RUNS)
        right = person[shot < 5][matches.indices[:, 0]] == person[shot >= 5]
        shape = basis.coefficient_shape
        yield {
            "method": method,
            # The paper writes the number of components last.
            "coefficients": shape[::-1] if basis.right is None else shape[shape[0] == 1 :],
            "paper_accuracy": paper_accuracy,
            "accuracy": 100 * right.sum() / len(test),
            "seconds": fitting + projecting + searching,
            "fit_seconds": fitting,
            "recognition_seconds": projecting + searching,
            "search_seconds": searching,
        }


def on_speed(rows: list[Row]) -> str:
    """How the times in the E2DPCA paper's table of equal accuracies bear on its claim."""

    def ratio(column: str) -> float:
        new, old = (
            np.mean([row[column] for row in rows if row["method"].startswith(method)])
            for method in ("E2DPCA", "2DPCA")
        )
        return float(new / old)

    search, whole, fit = map(ratio, ("search_seconds", "recognition_seconds", "fit_seconds"))
    verdicts = ["holds" if x < CLEARLY_LESS else "does not hold" for x in (search, whole)]
    return (
        "The E2DPCA paper claims a shorter recognition time than 2DPCA's. At equal accuracy, that "
        f"{verdicts[0]} here for the search, which takes {search:.1f} times as long. It "
        f"{verdicts[1]} with the projection of the test images ({whole:.1f} times). Fitting takes "
        f"{fit:.0f} times as long."
    )


def figure_1_bases(cropped: NDArray[np.uint8]) -> tuple[Basis, Basis]:
    return eigenfaces(as_stack(cropped), 36), eigenimage(as_stack(cropped), (6, 6))
