"""Results on standard output, as a table or JSON; messages and progress on standard error."""

import json
import math
import re
import shutil
import sys
import textwrap
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import cache
from itertools import batched, islice
from time import monotonic
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from rich.console import Console

type Record = Mapping[str, Any]

TABLE_BATCH = 4096
_CONTROLS = re.compile("[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def message(text: str) -> None:
    print(printable(text), file=sys.stderr)


def printable(text: str) -> str:
    """Text in which no file name or label can move the cursor or restyle the terminal."""
    return _CONTROLS.sub(lambda found: ascii(found[0])[1:-1], text)


def print_json(result: Any) -> None:
    print(json.dumps(_plain(result), indent=2))


def print_prose(sentences: Iterable[str]) -> None:
    width = min(shutil.get_terminal_size().columns, 100)
    print(textwrap.fill(printable(" ".join(sentences)), width, break_on_hyphens=False))


def print_record(record: Record, as_json: bool = False) -> None:
    """One result: a line for each field."""
    if as_json:
        return print_json(record)
    width = max(map(len, record))
    for name, value in record.items():
        print(f"{name.replace('_', ' '):{width}}  {cell(value)}")
    return None


def print_table(
    rows: Iterable[Record], as_json: bool = False, formats: Mapping[str, str] | None = None
) -> None:
    """Many results, as they come: a line for each. `formats` gives a column's, such as ".2f"."""
    widths: dict[str, int] = {}
    is_first = True
    for batch in batched(rows, TABLE_BATCH, strict=False):
        if as_json:
            entries = json.dumps(_plain(batch), indent=2)[1:-2]
            print("[" if is_first else ",", entries, sep="", end="")
        else:
            columns = [_column(name, batch, widths, formats or {}) for name in batch[0]]
            for line in islice(zip(*columns, strict=True), not is_first, None):
                print("  ".join(line).rstrip())
        is_first = False
    if as_json:
        print("[]" if is_first else "\n]")


def _column(
    name: str, rows: Sequence[Record], widths: dict[str, int], formats: Mapping[str, str]
) -> list[str]:
    """Its heading and cells, no narrower than it was in the rows before."""
    values = [_plain(row[name], keep_infinite=True) for row in rows]
    cells = [name.replace("_", " "), *(cell(value, formats.get(name)) for value in values)]
    is_numeric = any(type(value) in (int, float) for value in values)
    width = widths[name] = max(widths.get(name, 0), *map(len, cells))
    return [text.rjust(width) if is_numeric else text.ljust(width) for text in cells]


def cell(value: Any, number_format: str | None = None) -> str:
    """A value as people read it. Whole numbers in a list are a size, like 18 × 18."""
    value = _plain(value, keep_infinite=True)
    match value:
        case None:
            return "-"
        case bool():
            return "yes" if value else "no"
        case int() | float() if number_format:
            return format(value, number_format)
        case float():
            return f"{value:,.0f}" if 1e4 <= abs(value) < 1e9 else f"{value:.4g}"
        case list():
            is_size = all(isinstance(part, int | float) for part in value)
            return (" × " if is_size else ", ").join(map(cell, value))
    return printable(str(value))


def _plain(value: Any, keep_infinite: bool = False) -> Any:
    """The value in JSON's types, where NaN and infinity are null."""
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {name: _plain(part, keep_infinite) for name, part in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(part, keep_infinite) for part in value]
    if isinstance(value, float) and not (keep_infinite or math.isfinite(value)):
        return None
    return value if isinstance(value, str | int | float | None) else str(value)


def progress_bar[T](steps: Iterable[T], total: int) -> Iterator[T]:
    """Show a bar on standard error once the steps have taken a noticeable time."""
    steps, start = iter(steps), monotonic()
    for done, step in enumerate(steps, start=1):
        yield step
        if monotonic() - start > 0.3 and done < total:
            from rich.progress import track

            yield from track(steps, "", total, done, console=_console(), transient=True)


def spinner() -> AbstractContextManager[object]:
    """On a terminal, show life during work whose steps cannot be counted."""
    return _console().status("Working") if sys.stderr.isatty() else nullcontext()


@cache
def _console() -> Console:
    from rich.console import Console

    return Console(stderr=True)
