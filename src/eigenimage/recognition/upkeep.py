"""The checks that keep a gallery sound: on copies, on near-equal labels, and on probes' depth."""

import unicodedata
from collections import defaultdict
from difflib import get_close_matches
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..core.arrays import Floats
from ..core.stack import Stack
from ..core.survey import evenly_spaced

BRIGHTER, DIMMER = 12, 80
"""Probes this many times the brightest enrolled image, or under the typical one by so many, are of
another depth: 12 bits are 16 times 8, and the darkest of Yale's faces a fortieth of the typical."""
PROBES_MEASURED = 8


def rows_of(label: Any, labels: NDArray[Any]) -> NDArray[np.bool_]:
    """Which images have this label, which must be enrolled."""
    enrolled = labels.tolist()
    if np.ndim(label):
        raise ValueError("Give each label as an argument of its own: remove(*labels).")
    if label not in enrolled:
        alike = get_close_matches(str(label), set(map(str, enrolled)), 1)
        hint = next((f" Did you mean {x!r}?" for x in enrolled if str(x) in alike), "")
        raise ValueError(f"The gallery has no label {label!r}.{hint}")
    return np.array([each == label for each in enrolled])


def row_of(image: Any, names: list[str | None]) -> int:
    """The place of an image that is given by its place or its name."""
    rows = [
        row for row, name in enumerate(names) if image == (name if isinstance(image, str) else row)
    ]
    if len(rows) > 1:
        raise ValueError(f"The images at {rows} are all called {image!r}. Give one's place.")
    if not rows:
        raise ValueError(f"The gallery has no image {image!r} among its {len(names):,}.")
    return rows[0]


def spelling_clashes(labels: NDArray[Any]) -> list[str]:
    """A message for labels that differ only in case, spaces or invisible characters."""
    spellings = defaultdict(list)
    for label in np.unique(labels).tolist() if labels.dtype.kind == "U" else ():
        letters = unicodedata.normalize("NFKC", label).casefold()
        spellings["".join(x for x in letters if x.isprintable() and x != " ")].append(ascii(label))
    return [
        f"The labels {' and '.join(alike)} differ only in case or unseen characters. If they are "
        "one, merge them with `rename`."
        for alike in spellings.values()
        if len(alike) > 1
    ]


def check_depth(stack: Stack, levels: Floats) -> None:
    """Refuse images on another scale than the enrolled ones, whose mean pixels are `levels`."""
    typical = float(np.median(levels))
    brightest = float(levels.max())
    if levels.min() < 0 or not typical or (stack.dtype == np.uint8 and 1 < brightest <= 255):
        return
    some = evenly_spaced(stack, PROBES_MEASURED).reshape(min(len(stack), PROBES_MEASURED), -1)
    level = float(np.nanmax(np.abs(np.ma.masked_invalid(some).mean(axis=1, dtype=float).filled(0))))
    is_odd = level > BRIGHTER * brightest or (0 < level < typical / DIMMER)
    if is_odd or (stack.dtype == np.uint8 and typical > 255):
        raise ValueError(
            f"These {stack.dtype} images have pixels of about {level:.3g}, but the gallery's have "
            f"about {typical:.3g}. Bring them to the same depth, such as 0 to 255."
        )
