"""Code each pixel by how far it lies from a weighted sum of those before it.

Volumes are int32, shaped (frames, rows, columns), with a margin on every side but the last frame's.
"""

from typing import NamedTuple

import numpy as np

from ...core.kernel.compiling import compiled, inlined
from ..transform import Numbers
from .symbols import UNIT_BITS, Coder, State, code, size_class

MARGIN = 2
"""As far as any of the TAPS looks."""
NEAR = 3
"""The first weights are for the two pixels to the left, and for the median of JPEG-LS."""
OWN, MEAN, CHANNEL = range(3)
_OWN = [(0, -1, 0), (0, -1, -1), (0, -1, 1), (0, -2, 0), (0, -1, -2), (0, -2, 1), (-1, 0, 0)]
_OWN += [(-1, 0, -1), (-1, -1, 0), (-1, 0, 1), (-1, 1, 0), (-1, -1, -1), (-2, 0, 0)]
_OTHER = [(0, 0, 0), (0, 0, -1), (0, -1, 0), (0, -1, -1), (0, 0, 1), (0, 1, 0)]
TAPS = np.array([(which, *at) for which, all in enumerate([_OWN, _OTHER, _OTHER]) for at in all])
"""Where the other weights look: in which image, and how many frames, rows and columns away."""
MEAN_FINENESS = 16
"""The mean image is given in so many parts of a unit."""
HALF = 1 << UNIT_BITS - 1
"""Of a pixel's unit, in a prediction."""
LARGEST = 2**30
"""Pixels are from 0 to below this."""
PLAIN, FLAT, STILL, DARK = range(4)
"""Groups of tables: for most pixels, and for those that `Predictor`'s three flags single out."""
GROUPS = DARK + 6


class Predictor(NamedTuple):
    weights: Numbers
    """For most pixels, the first frame and first rows: the near ones, the taps', and a constant."""
    has_flat: bool
    """Whether a pixel whose neighbours are all alike is expected to be the same."""
    has_still: bool
    """Whether one whose neighbours have not changed since the last frame is expected not to."""
    has_dark: bool
    """Whether one that may well be 0 is coded as it is."""


class Workspace(NamedTuple):
    """Working space: two images, and then one row of each thing that is worked out."""

    errors: Numbers
    """The size of each pixel's error, in this frame or else the last."""
    usual: Numbers
    """Sixteen times their running mean over the frames."""
    sums: Numbers
    sizes: Numbers
    predictions: Numbers
    centres: Numbers
    groups: Numbers
    contexts: Numbers
    numbers: Numbers

    @classmethod
    def of(cls, volume: Numbers) -> Workspace:
        errors, usual = np.zeros((2, *volume.shape[1:]), np.int32)
        width = volume.shape[2] - 2 * MARGIN
        floats, narrow = np.empty(width, np.float32), np.empty(width, np.int32)
        return cls(errors, usual, floats, narrow, *np.zeros((5, width), np.int64))


class Around(NamedTuple):
    """A row, the one above it, and the same two a frame earlier."""

    row: Numbers
    above: Numbers
    then: Numbers
    above_then: Numbers


MOST_ERROR = 2**22
"""Larger errors count as this, so that their sums fit in 32 bits."""


@compiled
def code_pixels(
    coder: Coder,
    state: State,
    volume: Numbers,
    mean: Numbers,
    channel: Numbers,
    predictor: Predictor,
    work: Workspace,
) -> State:
    return _code_frames(coder, state, volume, mean, channel, predictor, work)


@compiled
def neighbours(
    volume: Numbers, mean: Numbers, channel: Numbers, t: Numbers, y: Numbers, x: Numbers
) -> Numbers:
    """What each weight multiplies at these pixels, (weights, pixels), before margins are filled."""
    values = np.zeros((NEAR + len(TAPS), len(t)))
    for at in range(len(t)):
        place = t[at], y[at], x[at]
        left, up = _beyond_edges(volume, place, 0, 0, -1), _beyond_edges(volume, place, 0, -1, 0)
        values[0, at], values[1, at] = left, _beyond_edges(volume, place, 0, 0, -2)
        values[2, at] = _median(left, up, _beyond_edges(volume, place, 0, -1, -1))
        for tap in range(len(TAPS)):
            which, dt, dy, dx = TAPS[tap, 0], TAPS[tap, 1], TAPS[tap, 2], TAPS[tap, 3]
            if which == MEAN:
                values[NEAR + tap, at] = mean[y[at] + dy, x[at] + dx] / MEAN_FINENESS
            elif which == OWN or len(channel):
                image = volume if which == OWN else channel
                values[NEAR + tap, at] = _beyond_edges(image, place, dt, dy, dx)
    return values


@inlined
def _beyond_edges(volume: Numbers, place: tuple[int, int, int], dt: int, dy: int, dx: int) -> int:
    """A pixel near this place or, outside the volume, what `_code_frames` will put there."""
    t, y, x = place
    _, rows, columns = volume.shape
    frame = max(t + dt, MARGIN - (t == MARGIN))
    row = min(y + dy, rows - MARGIN - 1) - (x + dx < MARGIN)
    return int(volume[frame, row, min(max(x + dx, MARGIN), columns - MARGIN - 1)])


@inlined
def _code_frames(
    coder: Coder,
    state: State,
    volume: Numbers,
    mean: Numbers,
    channel: Numbers,
    predictor: Predictor,
    work: Workspace,
) -> State:
    for t in range(MARGIN, len(volume)):
        for y in range(MARGIN, volume.shape[1] - MARGIN):
            weights = predictor.weights[2 if y == MARGIN else 1 if t == MARGIN else 0]
            row = volume[t, y]
            row[0] = row[1] = volume[t, y - 1, MARGIN]
            work.sums.fill(weights[-1])
            for tap in range(len(TAPS)):
                if weights[NEAR + tap]:
                    which, dt, dy, dx = TAPS[tap, 0], TAPS[tap, 1], TAPS[tap, 2], TAPS[tap, 3]
                    image = (
                        volume[t + dt] if which == OWN else mean if which == MEAN else channel[t]
                    )
                    weight = weights[NEAR + tap] / (MEAN_FINENESS if which == MEAN else 1)
                    _add(work.sums, np.float32(weight), image[y + dy, MARGIN + dx :])
            _expect(work, y, t == MARGIN)
            around = Around(row, volume[t, y - 1], volume[t - 1, y], volume[t - 1, y - 1])
            looks_left = (
                predictor.has_flat
                or predictor.has_still
                or (weights[0] | weights[1] | weights[2]) != 0
            )
            if coder.is_decoding and looks_left:
                state = _decode_in_turn(
                    coder, state, around, work.errors[y], weights, predictor, work
                )
            else:
                state = _code_at_once(
                    coder, state, around, work.errors[y], weights, predictor, work, looks_left
                )
            _remember(work.usual[y], work.errors[y], min(t - MARGIN, 3))
            row[-1] = row[-2] = row[-1 - MARGIN]
        _copy(volume[t, -MARGIN:], volume[t, -MARGIN - 1 :])
        if t == MARGIN:
            _copy(volume[t - 1], volume[t])
    return state


@inlined
def _decode_in_turn(
    coder: Coder,
    state: State,
    around: Around,
    errors: Numbers,
    weights: Numbers,
    predictor: Predictor,
    work: Workspace,
) -> State:
    left = far = around.row[0] + 0
    last = earlier = errors[MARGIN] + 0
    near = weights[0], weights[1], weights[2]
    for x in range(len(work.sums)):
        prediction = _predict(
            work.sums[x], near, left, far, around.above[x + 2], around.above[x + 1]
        )
        group, centre = _centre(predictor, around, x, left, prediction)
        group, context = _table(
            predictor, group, prediction, work.sizes[x] + 4 * last + 2 * earlier
        )
        state, number = code(coder, state, group, context, 0)
        far, left = left, _pixel(number, group, centre, prediction)
        earlier, last = last, min(abs(left - centre), MOST_ERROR)
        around.row[x + 2], errors[x + 2] = left, last
    return state


@inlined
def _code_at_once(
    coder: Coder,
    state: State,
    around: Around,
    errors: Numbers,
    weights: Numbers,
    predictor: Predictor,
    work: Workspace,
    looks_left: bool,
) -> State:
    """The same in loops that vectorise, where no pixel has to wait for the one before it."""
    row, above, width = around.row, around.above, len(work.sums)
    predictions, centres, groups, contexts, numbers = work[4:]
    errors[0] = errors[1] = errors[MARGIN]
    near = weights[0], weights[1], weights[2]
    for x in range(width):
        predictions[x] = _predict(
            work.sums[x], near, row[x + 1], row[x], above[x + 2], above[x + 1]
        )
    if predictor.has_flat or predictor.has_still:
        for x in range(width):
            groups[x], centres[x] = _centre(predictor, around, x, row[x + 1], predictions[x])
    else:
        for x in range(width):
            groups[x], centres[x] = PLAIN, _nearest(predictions[x])
    if looks_left:
        _note_errors(errors, row, centres)
        for x in range(width):
            work.sizes[x] += 4 * errors[x + 1] + 2 * errors[x]
    for x in range(width):
        size = work.sizes[x] if looks_left else work.sizes[x] + (work.sizes[x] >> 2)
        groups[x], contexts[x] = _table(predictor, groups[x], predictions[x], size)
    if coder.is_decoding:
        for x in range(width):
            state, numbers[x] = code(coder, state, groups[x], contexts[x], 0)
        for x in range(width):
            row[x + 2] = _pixel(numbers[x], groups[x], centres[x], predictions[x])
    else:
        for x in range(width):
            numbers[x] = _number(row[x + 2], groups[x], centres[x], predictions[x])
        for x in range(width):
            state, _ = code(coder, state, groups[x], contexts[x], numbers[x])
    errors[0] = errors[1] = 0
    _note_errors(errors, row, centres)
    return state


@inlined
def _predict(
    total: float, near: tuple[int, int, int], left: int, far: int, up: int, corner: int
) -> int:
    prediction = int(total) + near[0] * left + near[1] * far + near[2] * _median(left, up, corner)
    return min(max(prediction, 0), (LARGEST - 1) << UNIT_BITS)


@inlined
def _median(left: int, up: int, corner: int) -> int:
    return max(min(left, up), min(max(left, up), left + up - corner))


@inlined
def _nearest(prediction: int) -> int:
    return prediction + HALF >> UNIT_BITS


@inlined
def _centre(
    predictor: Predictor, around: Around, x: int, left: int, prediction: int
) -> tuple[int, int]:
    """The group of tables, and the value that the pixel is expected to have."""
    _, above, then, above_then = around
    corner, up, right = above[x + 1], above[x + 2], above[x + 3]
    if predictor.has_flat and (left == up) & (up == corner) & (up == right) & (
        (up > 0) | (not predictor.has_dark)
    ):
        return FLAT, int(left)
    if predictor.has_still:
        is_same = (
            (corner == above_then[x + 1]) & (up == above_then[x + 2]) & (right == above_then[x + 3])
        )
        if is_same & (left == then[x + 1]) & (left + up > 0):
            return STILL, int(then[x + 2])
    return PLAIN, _nearest(prediction)


@inlined
def _table(predictor: Predictor, group: int, prediction: int, size: int) -> tuple[int, int]:
    """The group and the class, given 32 times the size of error to expect."""
    expected = size << UNIT_BITS - 4
    context = size_class(expected)
    if predictor.has_dark and (group == PLAIN) & (prediction <= expected):
        own = size_class(prediction + (expected >> 3))
        return DARK + min(context - own + 1, GROUPS - DARK - 1), own
    return group, context


@inlined
def _number(pixel: int, group: int, centre: int, prediction: int) -> int:
    """Pixels are numbered outwards from the centre, starting on the side of the prediction."""
    gap = pixel - centre if prediction & HALF else centre - pixel
    return pixel if group >= DARK else gap << 1 ^ gap >> 63


@inlined
def _pixel(number: int, group: int, centre: int, prediction: int) -> int:
    gap = number >> 1 ^ -(number & 1)
    return (
        number if group >= DARK else centre + gap * ((prediction >> UNIT_BITS - 2 & 2) - 1)
    ) & LARGEST - 1


@inlined
def _note_errors(errors: Numbers, row: Numbers, centres: Numbers) -> None:
    for x in range(len(centres)):
        errors[x + 2] = min(abs(row[x + 2] - centres[x]), MOST_ERROR)


@inlined
def _add(sums: Numbers, weight: np.float32, values: Numbers) -> None:
    for x in range(len(sums)):
        sums[x] += weight * np.float32(values[x])


@inlined
def _expect(work: Workspace, y: int, is_first: bool) -> None:
    """32 times the size of error to expect, but for what the pixels to the left will add."""
    far = work.errors[y - 2]
    above = work.errors[y - 1]
    then = work.errors[y]
    usual, sizes = work.usual[y], work.sizes
    for x in range(len(sizes)):
        near = 2 * (2 * above[x + 2] + above[x + 1] + above[x + 3] + far[x + 2])
        near += above[x] + above[x + 4]
        past = 2 * then[x + 2] + then[x + 1] + then[x + 3] + (np.int32(10 * usual[x + 2]) >> 4)
        sizes[x] = near + (near if is_first else past)


@inlined
def _remember(usual: Numbers, errors: Numbers, rate: int) -> None:
    for x in range(len(usual)):
        usual[x] += np.int32(16 * errors[x] - usual[x]) >> rate


@inlined
def _copy(target: Numbers, source: Numbers) -> None:
    for y in range(len(target)):
        for x in range(target.shape[1]):
            target[y, x] = source[y, x]
