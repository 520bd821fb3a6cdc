"""Labels from a file: one a line, or a table of file and label as a spreadsheet saves it."""

import csv
import io
import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from numpy.typing import ArrayLike

from .checks import blame
from .registry import PICTURE_SUFFIXES
from .variables import LABEL_WORDS

type Rows = list[tuple[int, list[str]]]
"""The line number and cells of each row that is not blank."""

LONGEST_LABEL = 1024

_DELIMITERS = ",;\t"
_LABEL_HEADINGS = {"label", "labels"}
_HEADINGS = {*LABEL_WORDS, "category", "identity", "name", "person", "subject"}


def read_labels(path: Path, count: int, names: Sequence[str] | None) -> ArrayLike:
    """Return a label for each of `count` images. Labels from text stay text: 007 is not 7."""
    with blame(path):
        if path.suffix.lower() == ".npy" or "idx1" in path.name:
            return _vector(path, count)
        if path.suffix.lower() in (".xlsx", ".xls", ".ods", ".numbers"):
            raise ValueError("it is a workbook. Save the sheet as CSV UTF-8.")
        text = path.read_text(encoding="utf-8-sig", errors="replace")
        if "\ufffd" in text or "\0" in text:
            raise ValueError("it is not UTF-8 text. Save it as CSV UTF-8.")
        labels = _from_table(text, count, names) or _from_lines(text, count, names)
        if max(map(len, labels)) > LONGEST_LABEL:
            raise ValueError(f"a label is longer than the limit of {LONGEST_LABEL} characters.")
        return labels


def _vector(path: Path, count: int) -> ArrayLike:
    from .formats import idx, npy

    with path.open("rb") as file:
        labels = npy.load(file) if path.suffix.lower() == ".npy" else idx.load(path)
    if labels.size != count:
        raise ValueError(f"it has {labels.size} labels for {count} images.")
    return labels.ravel()


def _rows(text: str, delimiter: str) -> Rows:
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
    rows = ((reader.line_num, [_tidy(cell) for cell in row]) for row in reader)
    return [(line, cells) for line, cells in rows if any(cells)]


def _tidy(text: str) -> str:
    # macOS spells accents in file names differently from what keyboards type.
    return unicodedata.normalize("NFC", text.strip())


def _from_lines(text: str, count: int, names: Sequence[str] | None) -> list[str]:
    lines = [_tidy(line) for line in text.split("\n") if line.strip().strip(_DELIMITERS)]
    for delimiter in _DELIMITERS:
        if all(delimiter in (line[0], line[-1]) for line in lines):  # Empty columns alongside.
            lines = [line.strip(delimiter) for line in lines]
    labels = [_unquoted(line) for line in lines]
    heading = labels[-count - 1] if len(labels) > count else ""
    if heading.lower() in _HEADINGS and labels.count(heading) == 1:
        del labels[:-count], lines[:-count]
    elif labels and labels[0].lower() in _LABEL_HEADINGS:
        del labels[0], lines[0]
    if labels and any(_is_file_name(cell) for cell in re.split(f"[{_DELIMITERS}]", labels[-1])):
        raise ValueError(
            "it lists files, but not a label beside each of the images' names"
            + (f", such as {names[0]}." if names else ": these images have none.")
        )
    # A spreadsheet quotes a label that holds a separator, so bare ones throughout are columns.
    for delimiter in _DELIMITERS:
        rows = _rows("\n".join(lines), delimiter)
        if len(set(lines)) == len(lines) > 2 and all(len(cells) > 1 for _, cells in rows):
            raise ValueError("it has several columns, but none with the images' names or numbers.")
    if len(labels) != count:
        raise ValueError(f"it has {len(labels)} labels for {count} images.")
    return labels


def _unquoted(line: str) -> str:
    return line[1:-1].replace('""', '"').strip() if line[0] == line[-1] == '"' else line


def _is_file_name(cell: str) -> bool:
    return Path(cell.strip('" ')).suffix.lower() in PICTURE_SUFFIXES | {".dcm"}


def _from_table(text: str, count: int, names: Sequence[str] | None) -> list[str] | None:
    """Match rows to images by the column that names them; None if there is no such column."""
    tables = [_rows(text, delimiter) for delimiter in _DELIMITERS if delimiter in text]
    best: tuple[int, Rows, int, dict[int, int]] = (0, [], 0, {})
    for rows in tables:
        rows = [(line, cells) for line, cells in rows if sum(map(bool, cells)) > 1]
        for column in range(min(64, max((len(cells) for _, cells in rows), default=0))):
            cells = {line: row[column] for line, row in rows if column < len(row)}
            images = _match_names(cells, names) if names else _match_numbers(cells, count)
            if len(set(images.values())) > best[0]:
                best = (len(set(images.values())), rows, column, images)
    matched, rows, column, images = best
    if not matched:
        return None
    labels = _collect(rows, _label_column(rows, column, images), images)
    missing = [image for image in range(count) if not labels.get(image)]
    if missing:
        name = names[missing[0]] if names else f"image {missing[0]}"
        more = f" and {len(missing) - 1} more" if len(missing) > 1 else ""
        raise ValueError(f"it has no label for {name}{more}.")
    return [labels[image] for image in range(count)]


def _match_names(cells: dict[int, str], names: Sequence[str]) -> dict[int, int]:
    """Map lines to images. A cell may have more or fewer folders than a name, or no suffix."""
    whole = {_path_key(name): image for image, name in enumerate(names)}
    short = [(form, image) for name, image in whole.items() for form in _short_forms(name)]
    uses = Counter(form for form, _ in short)
    known = {form: image for form, image in short if uses[form] == 1} | whole
    matches = {}
    for line, cell in cells.items():
        key = _path_key(cell)
        image = known.get(key, next((whole[tail] for tail in _tails(key) if tail in whole), None))
        if image is not None:
            matches[line] = image
    return matches


def _path_key(name: str) -> str:
    return _tidy(name).replace("\\", "/")


def _tails(name: str) -> list[str]:
    parts = name.split("/")
    return ["/".join(parts[first:]) for first in range(len(parts))]


def _short_forms(name: str) -> set[str]:
    return {form for tail in _tails(name) for form in (tail, re.sub(r"\.\w+$", "", tail))}


def _match_numbers(cells: dict[int, str], count: int) -> dict[int, int]:
    """Images with no names go by their numbers, counted from 0 or from 1."""
    numbers = {line: int(cell) for line, cell in cells.items() if cell.isdecimal()}
    first = min(numbers.values(), default=0)
    if first > 1 or sorted(numbers.values()) != list(range(first, first + count)):
        return {}
    return {line: number - first for line, number in numbers.items()}


def _label_column(rows: Rows, key: int, images: dict[int, int]) -> int:
    body = [cells for line, cells in rows if line in images]
    filled = {column for cells in body for column, cell in enumerate(cells) if cell} - {key}
    if len(filled) == 1:
        return filled.pop()
    above = [cells for line, cells in rows if line < min(images)]
    for words in (_LABEL_HEADINGS, _HEADINGS):
        for row in above:
            headed = [
                column for column in filled if "".join(row[column : column + 1]).lower() in words
            ]
            if len(headed) == 1:
                _refuse_spill(rows, len(row), images)
                return headed[0]
    raise ValueError(
        f"line {min(images)} on has {len(filled)} columns that could hold the labels. Head the "
        'right one "label", and put quotes around labels that hold a separator.'
    )


def _refuse_spill(rows: Rows, width: int, images: dict[int, int]) -> None:
    for line, cells in rows:
        if line in images and any(cells[width:]):
            raise ValueError(
                f"line {line} has more cells than the header. Put quotes around labels that hold "
                "a separator."
            )


def _collect(rows: Rows, column: int, images: dict[int, int]) -> dict[int, str]:
    labels: dict[int, str] = {}
    for line, cells in rows:
        label = cells[column] if line in images and column < len(cells) else ""
        if label and labels.setdefault(images[line], label) != label:
            raise ValueError(
                f"line {line} labels an image {label!r}, but an earlier line labels it "
                f"{labels[images[line]]!r}."
            )
    return labels
