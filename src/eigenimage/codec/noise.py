"""The error that a stack's own noise allows, by the denoiser's model of it."""

from ..denoising.variances import measure_variances
from .scheme import STEEPEST, Constraints, Curve
from .survey import Survey

MARGIN = 0.99
"""Of the fraction that is asked for, since a user's bands of brightness are not ours."""
FINEST_ERROR = 0.5
"""Whole numbers that may err by less are fixed one by one: finer steps would cost more."""


def noise_limits(survey: Survey, fraction: float) -> tuple[Curve, Constraints] | None:
    """The curve that evens the noise out, and the error allowed. None if a channel has no noise."""
    curve, allowed, low = [], [], float(survey.low)
    for line in measure_variances(survey.stack):
        darkest, brightest = line.at(low), line.at(float(survey.high))
        if not brightest > 0:
            return None
        floor = max(darkest, brightest / STEEPEST**2)
        if line.gain and survey.whole:
            floor = max(floor, (FINEST_ERROR / fraction) ** 2)
        start = low + (floor - darkest) / line.gain if line.gain else low
        curve.append((floor**0.5, line.gain / 4, start))
        allowed.append(((MARGIN * fraction) ** 2 * darkest, (MARGIN * fraction) ** 2 * line.gain))
    return tuple(curve), Constraints(allowed=tuple(allowed))
