"""The commands that keep a gallery and ask it who is who."""

import unicodedata
from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from itertools import chain, starmap
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from .options import Device, Json, not_a_folder
from .output import message, print_record, print_table, spinner
from .reading import Reader, StackPaths, placed, reads_stack

if TYPE_CHECKING:
    from ..recognition.gallery import Gallery, Identification

GalleryPath = Annotated[
    Path, Argument(metavar="GALLERY", callback=not_a_folder, help="The gallery's file.")
]
_say_waiting = partial(message, "Waiting for another command that is changing this gallery.")


@reads_stack
def enroll(
    path: GalleryPath,
    stack: StackPaths,
    label: Annotated[
        str | None, Option(metavar="NAME", help="One label for all these images.")
    ] = None,
    false_accept_rate: Annotated[
        float | None,
        Option(metavar="SHARE", help="The share of strangers to name; at first 0.005."),
    ] = None,
    as_json: Json = False,
    *,
    read: Reader,
) -> None:
    """Add labelled images to a gallery, or start one."""
    from ..io.atomic import check_output
    from ..io.container import check_replaceable
    from ..recognition.gallery import Gallery
    from ..recognition.storage import KIND, load_gallery, locked, save_gallery

    if label is not None and (read.labels or not label.strip()):
        raise ValueError("--label takes a name, and cannot go with --labels.")
    check_output(path, overwrite=True, inputs=stack)
    check_replaceable(path, KIND)  # before a lock file is left beside it
    with locked(path, _say_waiting), spinner():
        old = load_gallery(path) if path.exists() else None
        images = read(stack, old.preparation if old else None)
        labels = images.labels if label is None else [label] * len(images)
        if old is None:
            gallery = Gallery.fit(images, labels)
        else:
            gallery = old.enrolled(images, labels if labels is None else _as_enrolled(labels, old))
        if false_accept_rate is not None:
            gallery = replace(gallery, false_accept_rate=false_accept_rate)
        save_gallery(gallery, path, images.metadata.files)
    _report({"enrolled": len(images)}, gallery, as_json)


def remove(
    path: GalleryPath,
    labels: Annotated[list[str], Argument(metavar="LABEL...", help="Whom to forget.")],
    as_json: Json = False,
) -> None:
    """Take every image of these labels out of a gallery."""
    from ..recognition.storage import load_gallery, locked, save_gallery

    path.stat()  # so that a mistyped name leaves no lock file behind
    with locked(path, _say_waiting), spinner():
        old = load_gallery(path)
        gallery = old.without(*_as_enrolled(labels, old))
        save_gallery(gallery, path)
    _report({"removed": len(old.labels) - len(gallery.labels)}, gallery, as_json)


@reads_stack
def identify(
    path: GalleryPath,
    stack: StackPaths,
    top: Annotated[int, Option("--top", "-k", min=1, help="How many nearest labels to list.")] = 1,
    threshold: Annotated[
        float | None,
        Option(metavar="DISTANCE", help="Use this for the calibrated one; inf names every image."),
    ] = None,
    device: Device = None,
    as_json: Json = False,
    *,
    read: Reader,
) -> None:
    """Say who each image is, or that it is unknown."""
    from ..recognition.gallery import TOO_SMALL
    from ..recognition.storage import load_gallery

    gallery = load_gallery(path)
    images = read(stack, gallery.preparation)
    with placed(images, None, device) as images:
        found = gallery.identifying(images, top, threshold)
        if threshold is None and gallery.threshold is None:
            message(TOO_SMALL)
        answers = zip(images.names or map("#{}".format, range(len(images))), found, strict=True)
        if as_json:
            print_table(starmap(_record, answers), as_json)
        else:
            lines = chain.from_iterable(starmap(_lines, answers))
            print_table(lines, formats={"distance": ".4f"})


def _record(probe: str, answer: "Identification") -> dict[str, Any]:
    candidates = [candidate._asdict() for candidate in answer.candidates]
    return {"probe": probe, **answer._asdict(), "candidates": candidates}


def _lines(probe: str, answer: "Identification") -> list[dict[str, Any]]:
    label = "unknown" if answer.label is None else answer.label
    return [
        {
            "probe": "" if rank else probe,
            "label": "" if rank else str(label),
            "nearest": str(candidate.label),
            "distance": candidate.distance,
            "image": candidate.name or f"#{candidate.position}",
        }
        for rank, candidate in enumerate(answer.candidates)
    ]


def _as_enrolled(labels: Iterable[Any], gallery: "Gallery") -> list[Any]:
    """Labels as this gallery spells them: a command line cannot tell the text 7 from the number."""

    def spelling(label: Any) -> str:
        return unicodedata.normalize("NFC", str(label))  # macOS spells accents its own way

    enrolled = {spelling(label): label for label in gallery.labels.tolist()}

    def as_enrolled(text: str) -> Any:
        if text in enrolled or gallery.labels.dtype.kind == "U":
            return enrolled.get(text, text)
        is_number = text.removeprefix("-").isdecimal() and str(int(text)) == text
        return int(text) if is_number else text

    return [as_enrolled(spelling(label)) for label in labels]


def _report(change: dict[str, int], gallery: "Gallery", as_json: bool) -> None:
    from ..recognition.gallery import TOO_SMALL

    print_record(change | gallery.summary, as_json)
    if gallery.threshold is None:
        message(TOO_SMALL)
