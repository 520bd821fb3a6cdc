"""`compress`: from the loss or size that is asked for to the file that gives it."""

import math
from collections import deque
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from ..core.blocks import held_if_small, is_small
from ..core.stack import Stack, as_stack, size_text
from ..core.threads import single_blas_thread
from ..io.atomic import StrPath, check_output
from ..io.container import container_size
from ..io.lazy import annotations, check_counts
from ..io.writing import source_paths
from . import header
from .bands import Scheme, keep_freed_memory
from .learning import identity
from .passes import Pass, Tally
from .search import Search
from .survey import Survey, survey
from .tuning import Tuner
from .writing import Compression, Writer

WINDOW = 0.1
"""The decibels that a PSNR may have to spare."""
MARGIN = 1e-4
"""Kept from both ends of the window, so that no other way of summing errors falls outside."""
DECIBELS_PER_LOG_SIZE = 5.0
"""Puts sizes on the scale of PSNRs: the window is then 2 % of a size."""


def compress(
    images: Any,
    path: StrPath,
    *,
    psnr: float | None = None,
    max_error: float | None = None,
    ratio: float | None = None,
    data_range: float | None = None,
    overwrite: bool = False,
) -> Compression:
    """Write a stack as a compressed file, with its names, labels and pixel size.

    Give exactly one of `psnr`, `max_error` and `ratio`.

    Args:
        images: an array or a lazy stack, shaped (n, h, w) or (n, h, w, c).
        path: the file to write, by custom ending in .eig.
        psnr: the decibels that the decoded stack must reach, with at most 0.1 to spare.
        max_error: the most that any pixel may be off by. 0 loses nothing.
        ratio: how many times smaller than its pixels the file must be, with at most 2 % to spare.
        data_range: the peak in the PSNR: by default 255 for 8-bit images, else the stack's range.
        overwrite: replace an existing file. An input is never replaced.
    """
    _check_request(psnr=psnr, max_error=max_error, ratio=ratio, data_range=data_range)
    stack = as_stack(images)
    _check_stack(stack)
    notes = _notes(stack)
    check_output(path, overwrite=overwrite, inputs=source_paths(images))
    keep_freed_memory()
    with single_blas_thread:
        found = survey(held_if_small(stack))
        peak = data_range or (255.0 if found.dtype in (np.uint8, np.int8) else found.span)
        writer = Writer(found, path, overwrite, float(peak), notes)
        if psnr is not None:
            return _to_psnr(writer, float(psnr))
        if ratio is not None:
            return _to_ratio(writer, float(ratio))
        return _to_max_error(writer, float(max_error or 0))


def _check_request(data_range: float | None, **goals: float | None) -> None:
    given = {name: value for name, value in goals.items() if value is not None}
    if len(given) != 1:
        raise ValueError(
            "Give exactly one of --psnr, --max-error and --ratio (psnr=, max_error=, ratio=), "
            f"not {' and '.join(given) or 'none'}. A max error of 0 loses nothing."
        )
    for name, value in {**given, "data_range": data_range}.items():
        least = {"max_error": 0, "ratio": 1}.get(name)
        if value is not None and not ((least or 0) < value < math.inf or value == least):
            bound = "above 0" if least is None else f"of {least} or more"
            raise ValueError(f"{name} must be a finite number {bound}, but it is {value}.")


def _notes(stack: Stack) -> dict[str, Any]:
    notes = annotations(stack)
    check_counts(stack.shape[0], **notes)
    kinds = {"names": str, "labels": None, "pixel_size": float}
    return header.checked_notes({k: np.array(v, kinds[k]).tolist() for k, v in notes.items()})


def _check_stack(stack: Stack) -> None:
    image = stack.shape[1:]
    if not header.fits(image):
        raise ValueError(
            f"Images of {size_text(image)} are too large to compress: the limits are "
            f"{header.LARGEST_IMAGE:,} values an image, and {header.LONGEST_ROW:,} a row or "
            "column. Split them."
        )
    if getattr(stack.dtype, "itemsize", 0) > 8:
        raise ValueError(f"A compressed file cannot hold {stack.dtype}. Convert it to float64.")


def _to_max_error(writer: Writer, max_error: float) -> Compression:
    return writer.write(_bounded_scheme(writer.found, max_error), max_error=max_error)


def _bounded_scheme(found: Survey, max_error: float) -> Scheme:
    bare = identity((1, 1, 1, (*found.stack.shape, 1)[3]))
    verbatim = Scheme(found.dtype, 0, 0, 0, bare, step=0)
    if not found.is_ordinary:
        return verbatim
    if not found.span:
        return Scheme(found.dtype, found.low, found.low, found.low, bare, step=1)
    max_error = min(max_error, found.span)
    if found.dtype.kind != "f":
        return Tuner(found).bounded_scheme(2 * math.floor(max_error) + 1)
    if found.whole and max_error < 0.5:
        return Tuner(found, whole=True).bounded_scheme(1)
    # Leave room for rounding the corrected pixel to its dtype.
    rounding = 2 * float(np.finfo(found.dtype).eps) * max(-found.low, found.high, max_error)
    room = max_error - rounding - float(np.finfo(found.dtype).smallest_subnormal)
    return Tuner(found).bounded_scheme(2 * room) if room > 0 else verbatim


def _to_psnr(writer: Writer, psnr: float) -> Compression:
    def spare(tally: Tally) -> float:
        return writer.psnr(tally.squared_error, tally.images) - psnr

    def attempt(scheme: Scheme) -> float:
        return writer.write(scheme, lambda result: _in_window(result.psnr - psnr)).psnr - psnr

    if _can_lose(writer, psnr):
        tuner = Tuner(writer.found)
        guess = 4.5 * writer.data_range * 10 ** (-psnr / 20)
        search = Search(guess, tuner.finest, tuner.coarsest, aim=0.3 * WINDOW)
        _search(writer, tuner, search, spare, attempt, dry=True)
        if writer.written:
            return writer.written
        if enough := {step: over for step, over in search.tried.items() if 0 <= over < math.inf}:
            writer.write(tuner.scheme(min(enough, key=lambda step: (enough[step], -step))))
    result = writer.written or _to_max_error(writer, 0)
    reached = "loses nothing" if result.psnr == math.inf else f"reaches {result.psnr:.2f} dB"
    note = f"No coding comes within {WINDOW} dB of {psnr:g} dB on these images. This one {reached}."
    return result if result.psnr - psnr <= WINDOW else replace(result, note=note)


def _can_lose(writer: Writer, psnr: float) -> bool:
    """Whether lossy coding is possible, and one integer pixel that is off by 1 is not too much."""
    found = writer.found
    if not (found.is_ordinary and found.span):
        return False
    return found.dtype.kind == "f" or writer.psnr(found.span**-2, found.stack.shape[0]) >= psnr


def _to_ratio(writer: Writer, ratio: float) -> Compression:
    found, budget = writer.found, writer.pixel_bytes / ratio
    frame = container_size(header.KIND, writer.notes, [])

    def excess(size: float) -> float:
        return DECIBELS_PER_LOG_SIZE * math.log(size / budget)

    def estimated(tally: Tally) -> float:
        return excess(frame + tally.bytes * found.stack.shape[0] / tally.images)

    def attempt(scheme: Scheme) -> float:
        return excess(writer.write(scheme, lambda result: _in_window(-excess(result.bytes))).bytes)

    def fits(result: Compression) -> bool:
        return result.bytes <= budget

    if not (found.is_ordinary and found.span):
        best = writer.write(_bounded_scheme(found, 0), fits, max_error=0)
    else:
        tuner = Tuner(found)
        search = Search(found.span / 16, tuner.finest, tuner.coarsest, aim=-0.4 * WINDOW)
        if ratio < 20 and estimated(tuner.estimate(exact := _bounded_scheme(found, 0))) < 1:
            best = writer.write(exact, fits, max_error=0)
        if not writer.written:
            _search(writer, tuner, search, estimated, attempt, dry=False)
            enough = [step for step, over in search.tried.items() if over <= 0]
            step = min(enough, default=tuner.coarsest)
            best = writer.written or writer.write(tuner.scheme(step), fits)
    if not writer.written:
        raise ValueError(
            f"A ratio of {ratio:g} is out of reach: the smallest file of these images takes "
            f"{best.bytes:,} bytes, a ratio of {best.ratio:.3g}. Ask for less."
        )
    if -excess(best.bytes) <= WINDOW:
        return best
    cause = "nothing is lost" if best.psnr == math.inf else "no coding comes closer"
    return replace(best, note=f"The file is smaller than a ratio of {ratio:g} asks: {cause}.")


def _in_window(spare: float) -> bool:
    return MARGIN <= spare <= WINDOW - MARGIN


def _search(
    writer: Writer,
    tuner: Tuner,
    search: Search,
    judge: Callable[[Tally], float],
    attempt: Callable[[Scheme], float],
    *,
    dry: bool,
) -> None:
    """Close in on the step on the sample, on some chunks, and then by writing the file."""

    def on_sample(step: float) -> float:
        return judge(tuner.estimate(tuner.scheme(step), dry=dry))

    def on_chunks(step: float) -> float:
        work = Pass(writer.found, tuner.scheme(step))
        chunks = work.layout.chunks
        deque(work.encode(chunks[:: min(8, len(chunks) // 32) | 1], dry=dry), maxlen=0)
        return judge(work.tally)

    def on_file(step: float) -> float:
        found = attempt(tuner.scheme(step))
        return search.aim if writer.written else found

    search.run(on_sample, within=0.5)
    first = tuner.design
    tuner.choose_design(search.step)
    if tuner.design != first:
        search.run(on_sample, within=0.5)
    if dry or not is_small(writer.found.stack):
        search.run(on_chunks, within=0.4)
    search.run(
        on_file, within=0, tries=min(max(12, 2**24 // math.prod(writer.found.stack.shape)), 60)
    )
