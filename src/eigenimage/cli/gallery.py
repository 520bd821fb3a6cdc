"""The commands that keep a gallery and ask it who is who."""

import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial
from itertools import chain, starmap
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from .options import Device, Json, not_a_folder
from .output import message, print_record, print_table, spinner
from .reading import Reader, StackPaths, placed, reads_stack, shown_names

if TYPE_CHECKING:
    from ..recognition.gallery import Gallery, Identification

GalleryPath = Annotated[
    Path, Argument(metavar="GALLERY", callback=not_a_folder, help="The gallery's file.")
]
LABELS_SHOWN = 12
_say_waiting = partial(message, "Waiting for another command that is changing this gallery.")


@reads_stack
def enroll(
    path: GalleryPath,
    stack: Annotated[
        list[Path] | None,
        Argument(metavar="[STACK...]", help="The images; none to change the rate."),
    ] = None,
    label: Annotated[
        str | None, Option(metavar="NAME", help="One label for all these images.")
    ] = None,
    false_accept_rate: Annotated[
        float | None,
        Option(metavar="SHARE", help="The share of strangers to name; at first 0.01."),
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

    has_labels = any(x is not None for x in (read.labels, read.label_level, read.label_pattern))
    if label is not None and (has_labels or not label.strip()):
        raise ValueError(
            "--label takes a name, and cannot go with --labels, --label-level or --label-pattern."
        )
    if not stack:
        if false_accept_rate is None:
            raise ValueError("Give the images to enroll, or a new --false-accept-rate.")
        return _report({}, _changed(path, lambda old: old.at_rate(false_accept_rate))[1], as_json)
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
    before = old.counts if old else {}
    added = {label: n - before.get(label, 0) for label, n in gallery.counts.items()}
    grown = [str(label) for label, count in added.items() if count]
    shown = grown if as_json or len(grown) <= LABELS_SHOWN else [*grown[:LABELS_SHOWN], "…"]
    return _report({"enrolled": sum(added.values()), "as": shown or None}, gallery, as_json)


def remove(
    path: GalleryPath,
    labels: Annotated[
        list[str] | None, Argument(metavar="[LABEL...]", help="Whom to forget.")
    ] = None,
    image: Annotated[
        list[str] | None, Option(metavar="NAME", help="One image, as `identify` calls it; or #N.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Take labels, or single images, out of a gallery."""
    if not (labels or image):
        raise ValueError("Give the labels to remove, or an --image.")
    images = [int(name[1:]) if re.fullmatch(r"#\d+", name) else name for name in image or ()]
    old, new = _changed(
        path, lambda old: old.without(*_as_enrolled(labels or (), old), images=images)
    )
    _report({"removed": len(old.labels) - len(new.labels)}, new, as_json)


def rename(
    path: GalleryPath,
    old: Annotated[str, Argument(metavar="OLD", help="The label to change.")],
    new: Annotated[str, Argument(metavar="NEW", help="Its new name, or a label to merge it into.")],
    as_json: Json = False,
) -> None:
    """Change a label, or merge it into another."""
    if not new.strip():
        raise ValueError("The new label is blank.")
    before, after = _changed(
        path, lambda gallery: gallery.renamed(*_as_enrolled([old, new], gallery))
    )
    _report({"merged": len(after.counts) < len(before.counts)}, after, as_json)


def labels(path: GalleryPath, as_json: Json = False) -> None:
    """List a gallery's labels, and how many images each has."""
    from ..recognition.storage import load_gallery

    counts = load_gallery(path).counts.items()
    print_table(({"label": label, "images": count} for label, count in counts), as_json)


def _changed(path: Path, change: Callable[[Gallery], Gallery]) -> tuple[Gallery, Gallery]:
    """The gallery before and after."""
    from ..recognition.storage import load_gallery, locked, save_gallery

    path.stat()  # so that a mistyped name leaves no lock file behind
    with locked(path, _say_waiting), spinner():
        save_gallery(new := change(old := load_gallery(path)), path)
    return old, new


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
        identified = gallery.identifying(images, top, threshold)
        tally = Counter[str]()
        if images.labels is not None:
            identified = map(
                partial(_tallied, tally, gallery),
                _as_enrolled(images.labels, gallery),
                identified,
                strict=True,
            )
        if threshold is None and gallery.threshold is None:
            message(TOO_SMALL)
        answers = zip(shown_names(images), identified, strict=True)
        if as_json:
            print_table(starmap(_record, answers), as_json)
        else:
            lines = chain.from_iterable(starmap(_lines, answers))
            print_table(lines, formats={"distance": ".4f"})
    _sum_up(tally)


def _sum_up(tally: Counter[str]) -> None:
    if members := tally["right"] + tally["wrong"] + tally["unknown"]:
        share = {kind: f"{tally[kind] / members:.1%}" for kind in ("right", "wrong", "nearest")}
        message(
            f"Of {members:,} images of members, {share['right']} were named rightly and "
            f"{share['wrong']} wrongly; {share['nearest']} are nearest to their own label."
        )
    if strangers := tally["stranger"]:
        share_named = tally["let in"] / strangers
        message(f"Of {strangers:,} images of other labels, {share_named:.1%} were named.")


def _tallied(
    tally: Counter[str], gallery: Gallery, label: Any, answer: Identification
) -> Identification:
    if label in gallery.counts:
        tally[
            "unknown" if answer.label is None else "right" if answer.label == label else "wrong"
        ] += 1
        tally["nearest"] += answer.candidates[0].label == label
    else:
        tally["stranger"] += 1
        tally["let in"] += answer.label is not None
    return answer


def _record(probe: str, answer: Identification) -> dict[str, Any]:
    candidates = [candidate._asdict() for candidate in answer.candidates]
    return {"probe": probe, **answer._asdict(), "candidates": candidates}


def _lines(probe: str, answer: Identification) -> list[dict[str, Any]]:
    label = "unknown" if answer.label is None else _shown(answer.label)
    return [
        {
            "probe": "" if rank else probe,
            "label": "" if rank else label,
            "nearest": _shown(candidate.label),
            "distance": candidate.distance,
            "image": candidate.name or f"#{candidate.position}",
        }
        for rank, candidate in enumerate(answer.candidates)
    ]


def _shown(label: Any) -> str:
    return f'"{label}"' if str(label).strip('"') == "unknown" else str(label)


def _as_enrolled(labels: Iterable[Any], gallery: Gallery) -> list[Any]:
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


def _report(change: dict[str, Any], gallery: Gallery, as_json: bool) -> None:
    from ..recognition.gallery import TOO_SMALL

    record = change | gallery.summary
    if as_json:
        record["look_alikes"] = gallery.look_alikes
    elif record["members_named"] is not None:
        record["members_named"] = f"about {record['members_named']:.0%} of their new images"
    print_record(record, as_json)
    for remark in gallery.remarks:
        message(remark)
    if gallery.threshold is None:
        message(TOO_SMALL)
