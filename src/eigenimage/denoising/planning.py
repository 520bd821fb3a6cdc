"""Choose how to denoise one grey component, by trying the ways on a sample."""

from dataclasses import dataclass, replace

import numpy as np

from ..core.sizes import pieces
from ..core.threads import map_threads
from .boxes import Place, boxes, crops
from .component import Component
from .level import Level, Volume, fit_level
from .local_search import find_patterns
from .mixture import Effort
from .noise import FAINTEST, Noise
from .pyramid import Pyramid, octaves
from .risk import QUICK, Estimate, Option, RiskEstimator
from .shared import Shared
from .tiles import SIDE, Floats

DEPTH = 4
"""The frames of a tile, where neighbouring images are alike."""
TIE = 0.001
"""In units of the noise's variance: differences between risks are known about so well."""
STILL = 4 * TIE
"""A scene is still if setting apart what the images share lowers the risk by so much."""
MOVIE = 0.75
"""The least continuity of a movie. Videos and volumes have over 0.88, and faces by person 0.63."""
FAITHFUL, FEW_PATTERNS = 0.006, 16
"""The risk that is worth taking to keep so few patterns a tile whole; twice that on a still scene.
Simulated cells cost up to 0.004, and moving scenes and faces 0.009 to 0.2."""
LEANING, LOCAL_LEANING = 0.3, 0.5
"""The least by which an eigenimage, and a local pattern, lean towards the noise that they were
found in. The second fits the true errors on faces, cells and cryo-EM projections."""
IMAGES_A_PATTERN, IMAGES_A_PATTERN_IN_SERIES = 64, 24
"""With fewer, and no still scene, patterns are too much of the noise for their risk to be known."""
SPARSE = 1
"""With fewer patterns a tile, most of the scene is still, and an estimate may not see the rest."""
DARK_SHARE = 0.1
"""Of the mean image: its dark parts."""
VALIDATION_PIXELS, LEARNED_TILES = (2**16, 2**18), (12_000, 40_000)
"""The fewest and the most, for each option and for the final mixture."""
USUAL_EFFORT = Effort(LEARNED_TILES[0], classes=20, coupled=24, rounds=6)
"""For the final mixture at each scale, unless a narrow one serves."""
NARROW_SIDE = 4
"""Of deep tiles where things move: four frames of these hold as many values as a flat tile."""
NARROW_EFFORTS = {
    2**20: Effort(64_000, 48, 64, rounds=12, side=NARROW_SIDE, layers=32, overlap_worth=40),
    2**23: Effort(40_000, 32, 32, rounds=8, side=NARROW_SIDE, layers=16, overlap_worth=40),
}
"""By the most pixels that can afford them. Many classes of narrow, deep tiles learn each motion,
and gain 0.3 to 2 dB on the videos and volumes of `benchmarks/denoising.py`."""


@dataclass(frozen=True)
class Plan:
    noise: Noise
    shared: Shared | None
    pyramid: Pyramid
    least_sigma: float
    """The noise's standard deviation where the mean image is dark."""

    @property
    def depth(self) -> int:
        return self.pyramid.levels[0].transform.tiling.shape[0]

    def noise_in(self, values: Floats, brightness: Floats, frames: slice, place: Place) -> Floats:
        variance = self.noise.relative_variance(values, brightness)
        if self.shared:
            values = self.shared.removed_from(values, place)
        return self.pyramid.noise_in(Volume(values, variance), frames)


def make_plan(component: Component, sigma: float | None, most_frames: int) -> Plan | None:
    """The best way found, or None where there is no noise."""
    noise = component.noise() if sigma is None else Noise(min(sigma, 1e6) ** 2)
    if noise is None or noise.variance < FAINTEST:
        return None
    # A larger job can afford to think for longer.
    pixels = component.count * component.mean.size
    estimator = RiskEstimator(component, noise, int(np.clip(pixels // 32, *VALIDATION_PIXELS)))
    tiles = int(np.clip(pixels // SIDE**2, *LEARNED_TILES))
    narrow = next((effort for most, effort in NARROW_EFFORTS.items() if pixels <= most), None)
    best = _best(estimator, _options(component, noise), most_frames, narrow is not None)
    shared, depth = best.option.shared, best.option.depth
    scales = list(octaves(Volume(component.without(shared), estimator.variance)))

    def fit(octave: int) -> Level:
        effort = best.option.effort(replace(USUAL_EFFORT, tiles=tiles >> octave), octave)
        if narrow and effort.side == NARROW_SIDE and not octave:
            effort = narrow
        return fit_level(scales[octave], noise, depth, effort, octave)

    levels = map_threads(fit, range(len(best.weights) + 1))
    dark = np.asarray(np.quantile(component.mean_brightness, DARK_SHARE), float)
    least = noise.variance * max(0, float(noise.at(dark)))
    return Plan(noise, shared, Pyramid(levels, best.weights), least**0.5)


def _best(
    estimator: RiskEstimator, options: list[Option], most_frames: int, may_narrow: bool
) -> Estimate:
    plain, *_ = estimates = map_threads(estimator.estimate, options)
    runs, count = estimator.component.runs, estimator.component.count
    is_still = any(v.risk < plain.risk - STILL and not v.option.rank for v in estimates)
    continuity = 1 if is_still else _continuity(runs, estimator.noise)
    is_series = continuity > 0
    if not is_still:
        fewest = IMAGES_A_PATTERN_IN_SERIES if is_series else IMAGES_A_PATTERN
        estimates = [v for v in estimates if v.option.rank * fewest <= count]
    estimates.sort(key=_risk)
    faithful = [
        v for v in estimates if v.risk - estimates[0].risk < _worth(v.option, count, is_still)
    ]
    depth = min(most_frames, runs.shape[1])
    if depth == 1 or not (faithful or is_series):
        return (faithful or estimates)[0]
    best, *_ = faithful or estimates
    # Causal tiles win a tie, as they are better than flat ones at finding a faint, brief event.
    has_octaves = min(runs.shape[2:]) > SIDE
    is_causal = faithful or is_still or not has_octaves
    deep = [best.option.deepened(depth, TIE, is_causal=True)] if is_causal else []
    # Where patterns could not be sought, any still scene may hide transients.
    if has_octaves and not (faithful or (is_still and not estimator.component.is_sketched)):
        # Tiles that reach forward must earn the risk of showing an event's outline early.
        bonus = -FAITHFUL * is_still
        ahead = [estimate.option.deepened(depth, bonus) for estimate in estimates[:2]]
        ahead += [replace(best.option.deepened(depth, bonus), side=NARROW_SIDE)] * may_narrow
        deep += [replace(option, is_movie=continuity > MOVIE) for option in ahead]
    return min(best, *map_threads(estimator.estimate, deep), key=_risk)


def _risk(estimate: Estimate) -> float:
    return estimate.risk


def _worth(option: Option, count: int, is_still: bool) -> float:
    """The risk that is worth taking to keep each image's own amount of all that recurs."""
    if not option.is_faithful or not (is_still or option.rank):
        return -np.inf
    if is_still or option.rank < SPARSE:
        return FAITHFUL * (1 + is_still)
    # Cells that are dark until they fire add nothing to the mean. Their patterns are so local that
    # they lean towards the noise less than is assumed.
    return min(FAITHFUL, LOCAL_LEANING * option.rank / count)


def _continuity(runs: Floats, noise: Noise) -> float:
    """The correlation of each image's outline with the next one's, or 0 unless it is sure."""
    count, frames = runs.shape[:2]
    if count < 3 or frames < 2:
        return float(frames > 1)
    *_, outline = octaves(Volume(runs, None))
    first, second = outline.values[:, :-1], outline.values[:, 1:]
    apart = (first - np.roll(second, count // 2, axis=0)) ** 2
    margins = np.mean(apart - (first - second) ** 2, axis=(2, 3))
    if margins.mean() <= 2.5 * margins.std() / np.sqrt(margins.size):
        return 0
    signal = apart.mean() - 2 * noise.variance * noise.spectrum.max()
    return float(margins.mean() / max(signal, margins.mean()))


def _options(component: Component, noise: Noise) -> list[Option]:
    """Set nothing apart, or the denoised mean, or that and denoised patterns or eigenimages."""
    options = [Option(None, -TIE)]  # It wins a tie, as no noise of shared images can stay in it.
    if component.count == 1:
        return options
    eigenimages = component.shared.eigenimages
    mean, kept = _cleaned(component.mean[None], noise.averaged(component.count), component)
    penalty = 2 * kept / component.count
    options += _with_patterns(Shared(mean[0], eigenimages[:0]), penalty, component, noise)
    if len(eigenimages):
        eigenimages, kept = _cleaned(eigenimages, noise.averaged(1), component)
        penalty += 2 * max(kept, LEANING) * len(eigenimages) / len(component.whole_images)
        options += _with_patterns(Shared(mean[0], eigenimages), penalty, component, noise)
    return options


def _with_patterns(
    shared: Shared, penalty: float, component: Component, noise: Noise
) -> list[Option]:
    """These shared images alone, and with the local patterns of what they leave of the sketch."""
    if not component.is_sketched or noise.by_image:
        return [Option(shared, penalty)]
    # In place, as it may take a third of the memory: so the eigenimages must come last.
    for span in pieces(component.sketch, 16):
        component.sketch[span] = shared.beside_patterns(component.sketch[span], np.s_[:, :])
    local = find_patterns(component.sketch, component.mean_brightness, noise)
    alone = Option(shared, penalty, is_faithful=local is None)
    if local is None:
        return [alone]
    penalty += 2 * max(local.noise_kept, LOCAL_LEANING) * local.rank / component.count
    is_faithful = local.is_whole and local.rank <= FEW_PATTERNS
    return [alone, Option(replace(shared, local=local), penalty, is_faithful=is_faithful)]


def _cleaned(images: Floats, noise: Noise, component: Component) -> tuple[Floats, float]:
    """Denoise shared images. Also gives the share of their noise that stays in them."""
    variance = noise.relative_variance(
        images, np.broadcast_to(component.mean_brightness, images.shape)
    )
    whole = Volume(images, variance)
    places = component.places[: len(boxes(*images.shape[1:]))]
    level = fit_level(whole.map(lambda array: crops(array, places)), noise, 1, QUICK)
    removed = np.empty_like(images)
    for box in boxes(*images.shape[1:]):
        removed[:, *box.place] = level.noise_in(whole[:, *box.padded])[:, *box.inside]
    expected = noise.variance * (1 if variance is None else max(float(variance.mean()), 1e-3))
    return images - removed, max(0, 1 - float(np.var(removed) / expected))
