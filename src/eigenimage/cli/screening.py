"""The commands that look through a stack with no labels: `outliers` and `similar`."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from .options import Force, Json
from .output import message, print_table, printable, spinner
from .reading import Reader, StackPaths, reads_stack, shown_names

PICTURED = 12


@reads_stack
def outliers(
    stack: StackPaths,
    good: Annotated[
        Path | None, Option(metavar="STACK", help="Learn from these, not from the stack itself.")
    ] = None,
    false_alarm_rate: Annotated[
        float, Option(metavar="SHARE", help="The share of good images to call outliers.")
    ] = 0.01,
    top: Annotated[
        int | None, Option("--top", "-k", min=1, help="List only so many of the oddest.")
    ] = None,
    picture: Annotated[
        Path | None, Option(metavar="FILE", help="Draw the oddest images, and where they differ.")
    ] = None,
    force: Force = False,
    as_json: Json = False,
    *,
    read: Reader,
) -> None:
    """Rank the images by how much they differ from the usual ones."""
    from ..core.missing import with_nan
    from ..outliers.detector import Detector

    images = read(stack)
    usual = read.for_another_stack([good]) if good else images
    inputs = (*images.metadata.files, *usual.metadata.files)
    if picture:
        from ..report.outliers import outliers_figure
        from ..report.pictures import check_picture_output, save_figure

        check_picture_output(picture, overwrite=force, inputs=inputs)
    with spinner():
        detector = Detector.fit(usual, false_alarm_rate, is_clean=good is not None)
        scores = detector.scores(images)
    if not good:  # A model explains its own images too well.
        scores[list(detector.held_out)] = list(detector.held_out.values())
    order = (-scores).argsort(kind="stable")
    names = shown_names(images)
    is_odd = scores > detector.threshold
    rows = (
        {"image": names[i], "position": i, "score": scores[i], "outlier": is_odd[i]}
        for i in order[:top]
    )
    print_table(rows, as_json, {"score": ".1f"})
    message(
        f"{is_odd.sum():,} of {len(images):,} images score over {detector.threshold:.1f}, as "
        f"{100 * false_alarm_rate:g} % of good ones would."
    )
    if picture:
        shown = order[: min(top or PICTURED, PICTURED)]
        pixels = with_nan(images)[shown]
        titles = [
            f"{printable(names[i])[-18:]}: {scores[i]:.1f}" + ", odd" * bool(is_odd[i])
            for i in shown
        ]
        figure = outliers_figure(pixels, detector.differences(pixels), titles)
        save_figure(figure, picture, overwrite=force, inputs=inputs)


@reads_stack
def similar(
    stack: Annotated[Path, Argument(metavar="STACK", help="The images to look through.")],
    probe: Annotated[
        Path | None, Argument(metavar="[PROBE]", help="List the nearest images to these.")
    ] = None,
    top: Annotated[int, Option("--top", "-k", min=1, help="How many to list for a probe.")] = 5,
    within: Annotated[
        float | None, Option(metavar="DISTANCE", min=0, help="Group images that are so near.")
    ] = None,
    as_json: Json = False,
    *,
    read: Reader,
) -> None:
    """List groups of near-duplicates, or a probe's nearest images."""
    from ..core.sizes import size_text
    from ..recognition.similar import most_similar, near_duplicates

    images = read([stack])
    names = shown_names(images)
    if probe:
        probes = read.for_another_stack([probe])
        if probes.shape[1:] != images.shape[1:]:
            sizes = (size_text(each.shape[1:]) for each in (probes, images))
            raise ValueError(
                "The probe is {}, but the images are {}. Pass --resize.".format(*sizes)
            )
        heading = "probe"
        found = zip(shown_names(probes), *most_similar(images, probes, top), strict=True)
        groups: list[tuple[Any, ...]] = list(found)
    else:
        heading = "group"
        pairs = enumerate(near_duplicates(images, within), start=1)
        groups = [(number, *group) for number, group in pairs]
        message(f"{len(groups):,} group(s) of near-duplicates among {len(images):,} images.")
    lines = (
        {heading: key, "image": names[row], "position": row, "distance": distance}
        for key, rows, distances in groups
        for row, distance in zip(rows, distances, strict=True)
    )
    print_table(lines, as_json, {"distance": ".4f"})
