"""From the loss or size that is asked for to the file that gives it."""

import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace

from ..io.container import container_size
from . import header
from .corrector import bounding_step
from .landing import Landing
from .lossless_plan import plan_lossless
from .noise import noise_limits
from .passes import Tally
from .result import Compression
from .sample import take_sample
from .scheme import Constraints, Scheme
from .search import Search
from .smallest import ABOUT_AS_SMALL, Smallest
from .tuning import Tuner, by_curve
from .writing import CostlySumsError, Writer

WINDOW = 0.1
"""The decibels that a PSNR may have to spare."""
MARGIN = 1e-4
"""Kept from both ends of the window, so that no other way of summing errors falls outside."""
DECIBELS_PER_LOG_SIZE = 5.0
"""Puts sizes on the scale of PSNRs: the window is then 2 % of a size."""
MOST_SHORT = 2
"""The decibels that correcting single pixels may make up."""
STEP_IN_ERRORS = 4.5
"""A first guess at the step over the root mean square error: √12, and more as most values are 0."""
FINEST_ROOT_STEP = 1 / 256
"""Of the range of square roots: about the noise, where the brightest pixel has 10,000 photons."""
BEST_LOSSLESS_RATIO = 20
"""Above it, lossless coding is too unlikely to fit to be worth trying."""


def without_loss(
    writer: Writer, wanted: Callable[[Compression], bool] = lambda _: True
) -> Compression:
    plan = plan_lossless(writer.survey)
    return writer.write(plan.scheme, wanted, plan.constraints)


def to_max_error(writer: Writer, max_error: float) -> Compression:
    survey = writer.survey
    max_error = min(max_error, survey.span)
    if not survey.can_lose or max_error < survey.whole or not max_error:
        return without_loss(writer)
    tuners = by_curve(survey, take_sample(survey), survey.whole)
    constraints = Constraints(max_error)
    if (least := bounding_step(max_error, tuners[0].scheme(1))) < tuners[0].finest / 256:
        return without_loss(writer)

    def roughly_smallest(tuner: Tuner) -> tuple[int, Tuner, float]:
        # The best step leaves about the noise to the corrections, whatever its size.
        first = FINEST_ROOT_STEP * tuner.span if tuner.has_curve else least
        size, scheme = tuner.smallest((first * 4**power for power in range(4)), constraints)
        return size, tuner, scheme.step

    _, tuner, step = min(map(roughly_smallest, tuners), key=lambda each: each[0])
    tuner.choose_design(step)
    return _smaller(
        writer, *tuner.smallest((step * k for k in (0.5, 0.7, 1, 2)), constraints), constraints
    )


def to_noise_fraction(writer: Writer, fraction: float) -> Compression:
    limits = noise_limits(writer.survey, fraction) if writer.survey.can_lose else None
    if limits is None:
        note = "The file loses nothing, since the stack, or a channel of it, shows no noise."
        return replace(without_loss(writer), note=note)
    curve, constraints = limits
    tuner = Tuner(writer.survey, curve=curve, whole=writer.survey.whole)
    tuner.choose_design(3 * fraction)
    # Rounding alone errs by step / √12, and zeros that save bits add to that.
    step = tuner.smallest((fraction * k for k in (1.7, 2.3, 2.9, 3.6)), constraints)[1].step
    steps = (step * k for k in (0.9, 0.95, 1, 1.04, 1.08, 1.14))
    return _smaller(writer, *tuner.smallest(steps, constraints), constraints)


def _smaller(writer: Writer, size: int, scheme: Scheme, constraints: Constraints) -> Compression:
    """Write with this scheme of about this size, unless losing nothing takes less."""
    plan = plan_lossless(writer.survey)
    if plan.size > size:
        return writer.write(scheme, constraints=constraints)
    return writer.write(plan.scheme, constraints=plan.constraints)


def to_psnr(writer: Writer, psnr: float) -> Compression:
    cause = f"nothing closer to {psnr:g} dB was found for these images"
    if writer.survey.can_lose and _allows_loss(writer, psnr):
        try:
            _to_window(writer, psnr, give_up_past=0)
        except CostlySumsError:
            cause = _to_window_or_smallest(writer, psnr) or cause
    result = writer.written or without_loss(writer)
    reached = "loses nothing" if result.psnr == math.inf else f"reaches {result.psnr:.2f} dB"
    note = f"The file {reached}: {cause}."
    return result if result.psnr - psnr <= WINDOW else replace(result, note=note)


def _to_window_or_smallest(writer: Writer, psnr: float) -> str | None:
    """Leave the window if a file that loses less is clearly smaller, and then say why."""
    smallest = Smallest(writer, psnr)
    best = min((each.draft for each in smallest.candidates()), key=smallest.size_of)
    size = smallest.size_of(best)
    if size < math.inf:
        without_loss(writer, lambda result: result.bytes <= size)
    if not writer.written:
        try:
            _to_window(writer, psnr, give_up_past=ABOUT_AS_SMALL * size)
            return None
        except CostlySumsError:
            writer.keep(best)
    return "with more loss, keeping the sums takes more bytes than that saves"


def _to_window(writer: Writer, psnr: float, give_up_past: float) -> None:
    """Write a file with a PSNR in the window, or else the nearest above it, if there is one.

    It raises `CostlySumsError` for a file past so many bytes that might be smaller with less loss.
    """

    def estimated(tally: Tally) -> float:
        return writer.psnr(tally.squared_error, tally.images) - psnr

    def measured(result: Compression) -> float:
        return result.psnr - psnr

    def is_wanted(result: Compression) -> bool:
        return _in_window(measured(result))

    tuner = Tuner(writer.survey)
    usual_step = STEP_IN_ERRORS * writer.data_range * 10 ** (-psnr / 20)
    search = Search(usual_step, tuner.finest, tuner.coarsest, aim=0.45 * WINDOW)
    Landing(writer, tuner, search, estimated, measured, is_wanted, give_up_past).run()
    short = {step: over for step, over in search.tried.items() if -MOST_SHORT < over < 0}
    # Where the curve jumps over the window, fix single pixels of a file that falls just short.
    for step in sorted(short, key=short.__getitem__, reverse=True)[:4]:
        if not writer.written:
            constraints = Constraints(kept_error=10 ** ((short[step] - search.aim / 2) / 10))
            writer.write(tuner.scheme(step), is_wanted, constraints)
    enough = {step: over for step, over in search.tried.items() if 0 <= over < math.inf}
    if enough and not writer.written:
        step = min(enough, key=lambda step: (enough[step], -step))
        # A step beyond the range leaves the whole stack to the corrections.
        most = give_up_past if step > writer.survey.span else math.inf
        if writer.write(tuner.scheme(step), lambda result: result.bytes <= most).bytes > most:
            raise CostlySumsError


def _allows_loss(writer: Writer, psnr: float) -> bool:
    """In integers, the least loss is one pixel that is off by 1."""
    survey = writer.survey
    return survey.dtype.kind == "f" or writer.psnr(survey.span**-2, survey.stack.shape[0]) >= psnr


def to_ratio(writer: Writer, ratio: float) -> Compression:
    budget = writer.pixel_bytes / ratio
    best = _to_size(writer, budget)
    if not writer.written:
        raise ValueError(
            f"A ratio of {ratio:g} is out of reach: the smallest file found for these images takes "
            f"{best.bytes:,} bytes, a ratio of {best.ratio:.3g}. Ask for less."
        )
    if -_excess(best.bytes, budget) <= WINDOW:
        return best
    cause = "nothing is lost" if best.psnr == math.inf else "no closer size was found"
    return replace(best, note=f"The file is smaller than a ratio of {ratio:g} asks: {cause}.")


def _to_size(writer: Writer, budget: float) -> Compression:
    """Write the best file that fits. If none does, describe the smallest."""
    survey = writer.survey
    frame = container_size(header.KIND, writer.notes, [])

    def estimated(tally: Tally) -> float:
        return _excess(frame + tally.bytes * survey.stack.shape[0] / tally.images, budget)

    def measured(result: Compression) -> float:
        return _excess(result.bytes, budget)

    def fits(result: Compression) -> bool:
        return result.bytes <= budget

    def is_wanted(result: Compression) -> bool:
        return _in_window(-measured(result))

    def landing(tuner: Tuner, step: float, coarsest: float, give_up_past: float) -> Landing:
        search = Search(step, tuner.finest, coarsest, aim=-0.55 * WINDOW)
        return Landing(writer, tuner, search, estimated, measured, is_wanted, give_up_past)

    if not survey.can_lose:
        return without_loss(writer, fits)
    if writer.pixel_bytes / budget < BEST_LOSSLESS_RATIO:
        plan = plan_lossless(survey)
        if _excess(frame + plan.size, budget) < 1:  # Samples make files look larger.
            writer.write(plan.scheme, fits, plan.constraints)
    if writer.written:
        return writer.written
    tuner = Tuner(survey)
    with suppress(CostlySumsError):
        (first := landing(tuner, survey.span / 16, tuner.coarsest, give_up_past=budget)).run()
        if result := _finest_that_fits(first):
            return result
    candidates = Smallest(writer, budget=budget).candidates()
    if not (fitting := [each for each in candidates if fits(each.draft.result)]):
        return min((each.draft.result for each in candidates), key=lambda result: result.bytes)
    tuner, step, draft = max(fitting, key=lambda each: each.draft.result.psnr)
    (second := landing(tuner, step, step, give_up_past=math.inf)).by_writing()
    return _finest_that_fits(second) or draft.result


def _finest_that_fits(landing: Landing) -> Compression | None:
    """The file that landed, or else the best of those that were too small, if any was."""
    writer = landing.writer
    steps = [step for step, over in landing.search.tried.items() if over <= 0]
    if steps and not writer.written:
        writer.write(landing.tuner.scheme(min(steps)))
    return writer.written


def _excess(size: float, budget: float) -> float:
    return DECIBELS_PER_LOG_SIZE * math.log(size / budget)


def _in_window(spare: float) -> bool:
    return MARGIN <= spare <= WINDOW - MARGIN
