"""Scoring images for outliers, beside rebuilding them."""

from eigenimage import Eigenfaces, OutlierDetector

from .harness import Case, made_up

SHAPES = {"tiny": (50, 32, 32), "usual": (10_000, 64, 64), "large": (1_000, 256, 256)}


def cases(size):
    images = made_up(*SHAPES[size])
    good = images[:200]
    detector, model = OutlierDetector().fit(good), Eigenfaces(min(32, len(good) // 4)).fit(good)
    what = "{:,} × {} × {}".format(*images.shape)
    yield Case(
        f"OutlierDetector.score_samples, {what}",
        lambda: detector.score_samples(images),
        {"Eigenfaces.reconstruct": lambda: model.reconstruct(images)},
        target=0.5,
    )
    yield Case(f"OutlierDetector.fit, {what}", lambda: OutlierDetector().fit(images), target=None)
