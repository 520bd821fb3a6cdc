"""Choose how to code a stack without loss: which forms to try, and whether with a mean image."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ..core.threads import map_threads
from .learning import identity
from .lossless import FORMS, PCO, PREDICTED, RANKED, SHUFFLED_ZSTD, ZSTD, ZSTD_LEVEL, encode_as
from .sample import FEWEST_VALUES, Sample, take_sample
from .scheme import Constraints, Scheme
from .survey import Survey
from .transform import Numbers
from .tuning import MEAN_STEP, Design, Tuner

FEW_VALUES = 2**18
"""In a smaller stack every form is tried on every band."""
CLOSE = {PREDICTED: 1.1, RANKED: 1.1, PCO: 1.01, ZSTD: 1.01, SHUFFLED_ZSTD: 1.01}
"""A form is tried if it is within this of the best on the sample, which flatters the libraries."""
QUICK_LEVEL, QUICK_SHORTFALL = 3, 1.2
"""Zstandard has a quick try first, which may be so much larger."""
STEP_IN_SIGMAS = math.sqrt(12)
"""The best mean image is as far off as its own noise."""
COMMON = 8
"""Times that a value is sampled, so that its neighbour would have been seen too."""


class LosslessPlan(NamedTuple):
    scheme: Scheme
    constraints: Constraints
    size: float
    """About."""


def plan_lossless(survey: Survey) -> LosslessPlan:
    count, values = len(survey.stack), math.prod(survey.stack.shape)
    channels = (*survey.stack.shape, 1)[3]
    if not survey.can_lose:
        bare = Scheme(survey.dtype, 0, 0, 0, identity((1, 1, 1, channels)), 0)
        return LosslessPlan(bare, Constraints(forms=(PCO, ZSTD, SHUFFLED_ZSTD)), 0)
    tuner = Tuner(survey, take_sample(survey, FEWEST_VALUES), whole=survey.whole)
    pixels, means, run, _ = tuner.sample
    own = RANKED if _has_voids(pixels, survey.whole) else PREDICTED
    # A tile's depth keeps a run of images in one chunk.
    deep = identity((run, 1, 1, channels))
    plain = Scheme(
        survey.dtype, float(survey.low), float(survey.high), 0, deep, 0, whole=survey.whole
    )
    tries = [(form, plain) for form in (own, PCO, ZSTD, SHUFFLED_ZSTD)[: 3 + (pixels.itemsize > 1)]]
    if means is not None and count > 2 and (own == RANKED or survey.whole):
        sigma = float(np.std((pixels - means.repeat(run, axis=0)) / survey.span)) * survey.span
        scheme = tuner.scheme(STEP_IN_SIGMAS / MEAN_STEP * sigma, Design(lapped=False))
        transform = replace(scheme.transform, bases=(deep.bases[0], *scheme.transform.bases[1:]))
        tries.insert(0, (own, replace(scheme, step=0, transform=transform)))
    patches = _side_by_side(pixels, tuner.sample)

    def size(attempt: tuple[int, Scheme], level: int = QUICK_LEVEL) -> float:
        form, scheme = attempt
        mean_size, background = tuner.background(scheme)
        if scheme.mean_step:
            background = _side_by_side(background, tuner.sample)[:1]
        data = encode_as(form, patches, background, scheme, level)
        return (len(data) or math.inf) / pixels.size * values + mean_size

    sizes = map_threads(size, tries)
    for index, (form, _) in enumerate(tries):
        if form >= ZSTD and sizes[index] < QUICK_SHORTFALL * min(sizes):
            sizes[index] = size(tries[index], ZSTD_LEVEL)
    best, (_, scheme) = min(sizes), tries[sizes.index(min(sizes))]
    forms = {form for (form, _), own in zip(tries, sizes, strict=True) if own <= CLOSE[form] * best}
    return LosslessPlan(
        scheme, Constraints(forms=FORMS if values <= FEW_VALUES else tuple(sorted(forms))), best
    )


def _side_by_side(patches: Numbers, sample: Sample) -> Numbers:
    """The sample's runs as one, of wider images."""
    return np.concat(np.split(patches, len(patches) // sample.run), axis=2)


def _has_voids(pixels: Numbers, is_whole: bool) -> bool:
    """Whether many values never occur between those that are common."""
    values, counts = np.unique(pixels.ravel()[::3], return_counts=True)
    if not is_whole:
        return bool(len(values) < counts.sum() / 4)
    steps = np.diff(values.astype(float))[np.minimum(counts[:-1], counts[1:]) > COMMON]
    return bool(np.count_nonzero(steps > 1) > len(steps) / 10)
