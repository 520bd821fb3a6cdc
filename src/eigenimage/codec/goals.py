"""From the loss or size that is asked for to the file that gives it."""

import math
from collections import deque
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from ..core.sizes import is_small
from ..io.container import container_size
from . import header
from .bands import Scheme
from .learning import identity
from .passes import Pass, Tally
from .search import Search
from .survey import Survey
from .tuning import Tuner
from .writing import Compression, Writer

WINDOW = 0.1
"""The decibels that a PSNR may have to spare."""
MARGIN = 1e-4
"""Kept from both ends of the window, so that no other way of summing errors falls outside."""
DECIBELS_PER_LOG_SIZE = 5.0
"""Puts sizes on the scale of PSNRs: the window is then 2 % of a size."""
BEST_LOSSLESS_RATIO = 20
"""Above it, lossless coding is too unlikely to fit to be worth trying."""


def to_max_error(writer: Writer, max_error: float) -> Compression:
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


def to_psnr(writer: Writer, psnr: float) -> Compression:
    def spare(tally: Tally) -> float:
        return writer.psnr(tally.squared_error, tally.images) - psnr

    def attempt(scheme: Scheme) -> float:
        return writer.write(scheme, lambda result: _in_window(result.psnr - psnr)).psnr - psnr

    if writer.found.can_lose and _allows_loss(writer, psnr):
        tuner = Tuner(writer.found)
        guess = 4.5 * writer.data_range * 10 ** (-psnr / 20)
        search = Search(guess, tuner.finest, tuner.coarsest, aim=0.3 * WINDOW)
        _search(writer, tuner, search, spare, attempt, dry=True)
        if writer.written:
            return writer.written
        if enough := {step: over for step, over in search.tried.items() if 0 <= over < math.inf}:
            writer.write(tuner.scheme(min(enough, key=lambda step: (enough[step], -step))))
    result = writer.written or to_max_error(writer, 0)
    reached = "loses nothing" if result.psnr == math.inf else f"reaches {result.psnr:.2f} dB"
    note = f"The file {reached}: nothing closer to {psnr:g} dB was found for these images."
    return result if result.psnr - psnr <= WINDOW else replace(result, note=note)


def _allows_loss(writer: Writer, psnr: float) -> bool:
    """In integers, the least loss is one pixel that is off by 1."""
    found = writer.found
    return found.dtype.kind == "f" or writer.psnr(found.span**-2, found.stack.shape[0]) >= psnr


def to_ratio(writer: Writer, ratio: float) -> Compression:
    budget = writer.pixel_bytes / ratio
    best = _to_size(writer, budget)
    if not writer.written:
        raise ValueError(
            f"A ratio of {ratio:g} is out of reach: the smallest file of these images takes "
            f"{best.bytes:,} bytes, a ratio of {best.ratio:.3g}. Ask for less."
        )
    if -_excess(best.bytes, budget) <= WINDOW:
        return best
    cause = "nothing is lost" if best.psnr == math.inf else "no closer size was found"
    return replace(best, note=f"The file is smaller than a ratio of {ratio:g} asks: {cause}.")


def _to_size(writer: Writer, budget: float) -> Compression:
    """Write the best file that fits. If none does, describe the smallest."""
    found, frame = writer.found, container_size(header.KIND, writer.notes, [])

    def estimated(tally: Tally) -> float:
        return _excess(frame + tally.bytes * found.stack.shape[0] / tally.images, budget)

    def attempt(scheme: Scheme) -> float:
        result = writer.write(scheme, lambda result: _in_window(-_excess(result.bytes, budget)))
        return _excess(result.bytes, budget)

    def fits(result: Compression) -> bool:
        return result.bytes <= budget

    if not found.can_lose:
        return writer.write(_bounded_scheme(found, 0), fits, max_error=0)
    tuner = Tuner(found)
    if writer.pixel_bytes / budget < BEST_LOSSLESS_RATIO:
        lossless = _bounded_scheme(found, 0)
        if estimated(tuner.estimate(lossless)) < 1:  # Samples make files look larger.
            writer.write(lossless, fits, max_error=0)
    search = Search(found.span / 16, tuner.finest, tuner.coarsest, aim=-0.4 * WINDOW)
    if not writer.written:
        _search(writer, tuner, search, estimated, attempt, dry=False)
    step = min((step for step, over in search.tried.items() if over <= 0), default=tuner.coarsest)
    return writer.written or writer.write(tuner.scheme(step), fits)


def _excess(size: float, budget: float) -> float:
    return DECIBELS_PER_LOG_SIZE * math.log(size / budget)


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
        some = chunks[:: min(8, len(chunks) // 32) | 1]
        with work.encode(writer.found, some, dry=dry) as encoded:
            deque(encoded, maxlen=0)
        return judge(work.tally)

    def on_file(step: float) -> float:
        measure = attempt(tuner.scheme(step))
        return search.aim if writer.written else measure

    search.run(on_sample, within=0.5)
    first = tuner.design
    tuner.choose_design(search.step)
    if tuner.design != first:
        search.run(on_sample, within=0.5)
    if dry or not is_small(writer.found.stack.shape):
        search.run(on_chunks, within=0.4)
    # Small stacks have ragged curves, and cheap passes.
    affordable = 2**24 // math.prod(writer.found.stack.shape)
    search.run(on_file, within=0, tries=min(max(12, affordable), 60))
