"""From the loss or size that is asked for to the file that gives it."""

import math
from collections.abc import Callable
from dataclasses import replace

from ..io.container import container_size
from . import header
from .corrector import bounding_step
from .lossless_plan import plan_lossless
from .noise import noise_limits
from .passes import StepChooser, Tally
from .rate_control import RateControl
from .rate_model import RateModel
from .result import Compression
from .sample import MOST_VALUES
from .scheme import SUMS_ONLY, Constraints, Scheme
from .search import Search
from .tuning import Design, Tuner
from .writing import Writer

Judge = Callable[[Tally], float]
Attempt = Callable[[Scheme, StepChooser | None], float]
"""Each gives the decibels to spare: of an estimate, and of a file, which is kept if it is right."""

WINDOW = 0.1
"""The decibels that a PSNR may have to spare."""
MARGIN = 1e-4
"""Kept from both ends of the window, so that no other way of summing errors falls outside."""
DECIBELS_PER_LOG_SIZE = 5.0
"""Puts sizes on the scale of PSNRs: the window is then 2 % of a size."""
NEAR = 1.05
"""Steps this factor apart show the slope."""
MOST_SHORT = 2
"""The decibels that correcting single pixels may make up."""
MOST_CORRECTIONS = 0.5
"""Of a file's bytes. Faces, cells and videos spend 0.01 to 0.1."""
STEP_IN_ERRORS = 4.5
"""A first guess at the step over the root mean square error: √12, and more as most values are 0."""
COARSE_STEPS = 1 / 16, 1 / 4, 1, 4
"""As shares of the range."""
RAGGED = 1.25
"""Where corrections decide the size, a finer step may raise it so much before it falls again."""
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
    tuner = Tuner(survey, whole=survey.whole)
    constraints = Constraints(max_error)
    if (least := bounding_step(max_error, tuner.scheme(1))) < tuner.finest / 256:
        return without_loss(writer)
    # The best step leaves about the noise to the corrections, whatever its size.
    step = tuner.smallest((least * 4**power for power in range(4)), constraints)[1].step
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
        tuner = Tuner(writer.survey)
        try:
            _to_window(writer, tuner, psnr, MOST_CORRECTIONS)
        except _SumsCostMostError as stop:
            (tried,) = stop.args
            # A sample that missed the bright objects leads to a step far too coarse.
            is_astray = tried > writer.survey.span
            step = _usual_step(writer, psnr) if is_astray else tried
            smallest, _ = _smallest(writer, tuner, psnr, step)
            if smallest.step < tried:
                cause = "with more loss, keeping the sums takes more bytes than that saves"
                writer.write(smallest)
            else:
                _to_window(writer, tuner, psnr, math.inf)
    result = writer.written or without_loss(writer)
    reached = "loses nothing" if result.psnr == math.inf else f"reaches {result.psnr:.2f} dB"
    note = f"The file {reached}: {cause}."
    return result if result.psnr - psnr <= WINDOW else replace(result, note=note)


class _SumsCostMostError(Exception):
    """At this step, corrections take most of a file, so one that loses less may be smaller."""


def _to_window(writer: Writer, tuner: Tuner, psnr: float, most_corrections: float) -> None:
    """Write a file with a PSNR in the window, or else the nearest above it, if there is one."""

    def spare(tally: Tally) -> float:
        return writer.psnr(tally.squared_error, tally.images) - psnr

    def is_wanted(result: Compression) -> bool:
        return _in_window(result.psnr - psnr)

    def attempt(scheme: Scheme, choose_step: StepChooser | None) -> float:
        def check(result: Compression) -> bool:
            if result.psnr >= psnr and writer.correction_share > most_corrections:
                raise _SumsCostMostError(scheme.step)
            return is_wanted(result)

        return writer.write(scheme, check, choose_step=choose_step).psnr - psnr

    search = Search(_usual_step(writer, psnr), tuner.finest, tuner.coarsest, aim=0.45 * WINDOW)
    _search(writer, tuner, search, spare, attempt)
    short = {step: over for step, over in search.tried.items() if -MOST_SHORT < over < 0}
    # Where the curve jumps over the window, fix single pixels of a file that falls just short.
    for step in sorted(short, key=short.__getitem__, reverse=True)[:4]:
        if not writer.written:
            constraints = Constraints(kept_error=10 ** ((short[step] - search.aim / 2) / 10))
            writer.write(tuner.scheme(step), is_wanted, constraints)
    enough = {step: over for step, over in search.tried.items() if 0 <= over < math.inf}
    if enough and not writer.written:
        step = min(enough, key=lambda step: (enough[step], -step))
        is_coarse = step > writer.survey.span
        writer.write(_smallest(writer, tuner, psnr)[0] if is_coarse else tuner.scheme(step))


def _usual_step(writer: Writer, psnr: float) -> float:
    return float(STEP_IN_ERRORS * writer.data_range * 10 ** (-psnr / 20))


def _allows_loss(writer: Writer, psnr: float) -> bool:
    """In integers, the least loss is one pixel that is off by 1."""
    survey = writer.survey
    return survey.dtype.kind == "f" or writer.psnr(survey.span**-2, survey.stack.shape[0]) >= psnr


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
    survey = writer.survey
    frame = container_size(header.KIND, writer.notes, [])

    def estimated(tally: Tally) -> float:
        return _excess(frame + tally.bytes * survey.stack.shape[0] / tally.images, budget)

    def attempt(scheme: Scheme, choose_step: StepChooser | None) -> float:
        result = writer.write(
            scheme, lambda r: _in_window(-_excess(r.bytes, budget)), choose_step=choose_step
        )
        return _excess(result.bytes, budget)

    def fits(result: Compression) -> bool:
        return result.bytes <= budget

    if not survey.can_lose:
        return without_loss(writer, fits)
    tuner = Tuner(survey)
    if writer.pixel_bytes / budget < BEST_LOSSLESS_RATIO:
        plan = plan_lossless(survey)
        if _excess(frame + plan.size, budget) < 1:  # Samples make files look larger.
            writer.write(plan.scheme, fits, plan.constraints)
    search = Search(survey.span / 16, tuner.finest, tuner.coarsest, aim=-0.55 * WINDOW)
    if not writer.written:
        _search(writer, tuner, search, estimated, attempt)
    if writer.written:
        return writer.written
    if all(over > 0 for over in search.tried.values()):
        smallest, result = _smallest(writer, tuner)
        if not fits(result):
            return result
        search.step = smallest.step
        _by_writing(writer, tuner, search, attempt)
    steps = [step for step, over in search.tried.items() if over <= 0]
    return writer.written or writer.write(tuner.scheme(min(steps)))


def _smallest(
    writer: Writer, tuner: Tuner, psnr: float = -math.inf, start: float | None = None
) -> tuple[Scheme, Compression]:
    """Of the schemes with this PSNR. Past some step, keeping the sums costs ever more."""
    results: dict[tuple[float, Design], Compression] = {}

    def cost(choice: tuple[float, Design]) -> tuple[bool, int]:
        if choice not in results:
            results[choice] = writer.write(tuner.scheme(*choice), lambda _: False)
        return results[choice].psnr < psnr, results[choice].bytes

    def try_finer(step: float) -> None:
        while step > tuner.finest and cost((step, tuner.design))[1] <= RAGGED * min(
            (result.bytes for result in results.values() if result.psnr >= psnr), default=math.inf
        ):
            step /= 2

    coarse = [*(share * writer.survey.span for share in COARSE_STEPS), tuner.coarsest]
    steps = coarse if start is None else [start]
    try_finer(min(((step, tuner.design) for step in steps), key=cost)[0])
    # Tiles that ring less need fewer corrections, which the first choice did not count.
    step, _ = min(results, key=cost)
    tuner.choose_design(step, SUMS_ONLY)
    try_finer(step)
    step, tuner.design = min(results, key=cost)
    return tuner.scheme(step), results[step, tuner.design]


def _excess(size: float, budget: float) -> float:
    return DECIBELS_PER_LOG_SIZE * math.log(size / budget)


def _in_window(spare: float) -> bool:
    return MARGIN <= spare <= WINDOW - MARGIN


def _search(writer: Writer, tuner: Tuner, search: Search, judge: Judge, attempt: Attempt) -> None:
    """Close in on the step: on the sample, on a model of the stack, and by writing the file."""

    def on_sample(step: float) -> float:
        return judge(tuner.estimate(tuner.scheme(step)))

    search.run(on_sample, within=1)
    tuner.choose_design(search.step)
    # A smaller stack is written in the time that an estimate takes.
    if math.prod(writer.survey.stack.shape) > MOST_VALUES:
        _steered(writer, tuner, search, judge, attempt)
    if not writer.written:
        _by_writing(writer, tuner, search, attempt)


def _by_writing(writer: Writer, tuner: Tuner, search: Search, attempt: Attempt) -> None:
    def on_file(step: float) -> float:
        measure = attempt(tuner.scheme(step), None)
        return search.aim if writer.written else measure

    # Small stacks have ragged curves, and cheap passes.
    affordable = 2**24 // math.prod(writer.survey.stack.shape)
    search.run(on_file, within=0, tries=min(max(8, affordable), 30))


def _steered(writer: Writer, tuner: Tuner, search: Search, judge: Judge, attempt: Attempt) -> None:
    """One attempt under rate control, which leaves the search at the best step to go on from."""
    model = RateModel(tuner, tuner.scheme(search.step))

    def on_model(step: float) -> float:
        return judge(model.from_sample(tuner.estimate(tuner.scheme(step)), step))

    search.run(on_model, within=0.3, tries=5)
    control = RateControl(model, lambda tally: judge(tally) - search.aim, search.step, tuner.count)
    miss = attempt(tuner.scheme(search.step), control.next_step) - search.aim
    if not writer.written:
        near = on_model(control.mean_step / NEAR) - on_model(control.mean_step * NEAR)
        search.shift(miss, control.mean_step, -near / math.log(NEAR**2))
