"""Labels from the images' names: a folder at a chosen level, or a pattern in the file's name."""

import re
from collections.abc import Sequence


def labels_from_names(
    names: Sequence[str] | None, level: int | None, pattern: str | None
) -> list[str]:
    if not names:
        raise ValueError("These images have no names to take labels from.")
    if pattern is None:
        return [_folder(name, level or 0) for name in names]
    try:
        compiled = re.compile(pattern)
    except re.error as error:
        raise ValueError(
            f"The label pattern {pattern!r} is no regular expression: {error}."
        ) from error
    return [_match(name, compiled) for name in names]


def _folder(name: str, level: int) -> str:
    folders = name.split("/")[:-1]
    if not 0 < abs(level) <= len(folders):
        raise ValueError(
            f"{name} has no folder at level {level}: 1 is the outermost inside the stack, and -1 "
            "the one that holds the image."
        )
    return folders[level - (level > 0)]


def _match(name: str, pattern: re.Pattern[str]) -> str:
    match = pattern.search(name.rpartition("/")[2])
    if not (match and (label := match[1 if pattern.groups else 0])):
        raise ValueError(f"The label pattern {pattern.pattern!r} finds nothing in {name}.")
    return label
