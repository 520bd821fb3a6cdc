"""Tables: of coefficients, with a row for each image, and of results."""

import csv
import math
from collections.abc import Iterable, Iterator
from itertools import chain, product
from pathlib import Path
from typing import Any

from ..core.arrays import to_host
from ..core.blocks import stream_blocks
from ..core.stack import Stack
from .atomic import atomic_output
from .formats.npy import write_array
from .paths import StrPath


def write_features(
    path: Path, coefficients: Stack, *, overwrite: bool, inputs: Iterable[StrPath] = ()
) -> None:
    """Stream coefficient matrices to a table. A CSV also has their names and labels."""
    suffix = path.suffix.lower()
    if suffix not in (".npy", ".csv"):
        raise ValueError(f"Features go to a .npy or .csv file, and {path} is neither.")
    count = coefficients.shape[0]
    width = math.prod(coefficients.shape[1:])
    inputs = [*inputs, *coefficients.metadata.files]
    with (
        atomic_output(path, overwrite=overwrite, inputs=inputs) as draft,
        stream_blocks(to_host, coefficients) as matrices,
    ):
        blocks = (block.reshape(-1, width) for block in matrices)
        if suffix == ".npy":
            write_array(draft, (count, width), coefficients.dtype, blocks)
        else:
            _write_csv(draft, chain.from_iterable(blocks), coefficients)


def write_table(
    path: StrPath, rows: list[dict[str, Any]], *, overwrite: bool, inputs: Iterable[StrPath] = ()
) -> None:
    """A CSV with a column for every key. What a row lacks is left blank."""
    with (
        atomic_output(path, overwrite=overwrite, inputs=inputs) as draft,
        draft.open("w", newline="", encoding="utf-8", errors="surrogateescape") as file,
    ):
        writer = csv.DictWriter(file, dict.fromkeys(chain.from_iterable(rows)))
        writer.writeheader()
        writer.writerows({name: _inert(value) for name, value in row.items()} for row in rows)


def _write_csv(path: Path, rows: Iterator[Any], coefficients: Stack) -> None:
    names, labels = coefficients.names, coefficients.labels
    keys: dict[str, Any] = {"name": names} if names else {"index": range(len(coefficients))}
    if labels is not None:
        keys["label"] = labels.tolist()
    positions = list(product(*map(range, coefficients.shape[1:])))
    # Enough digits to give back the same floats.
    numbers = (",%.9g" if coefficients.dtype.itemsize == 4 else ",%.17g") * len(positions)
    with path.open("w", newline="", encoding="utf-8", errors="surrogateescape") as file:
        csv.writer(file).writerow([*keys, *("c" + "_".join(map(str, at)) for at in positions)])
        key_writer = csv.writer(file, lineterminator="", quoting=csv.QUOTE_NONNUMERIC)
        for row, *key in zip(rows, *keys.values(), strict=True):
            key_writer.writerow(map(_inert, key))
            file.write(numbers % tuple(row.tolist()) + "\r\n")


def _inert(value: Any) -> Any:
    """Keep a spreadsheet from running a name as a formula."""
    is_formula = isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@"))
    return f"'{value}" if is_formula else value
