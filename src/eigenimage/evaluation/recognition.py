"""The recognition half of a comparison: its table, and accuracy against dimension, r and k."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..core.conversion import as_stack
from ..core.progress import tracked
from ..core.stack import Stack
from .accuracy import Accuracy, Scores, scored
from .contenders import (
    RAW,
    SELF_TUNED,
    Contender,
    Timed,
    of_setting,
    raw_pixels,
    run_nearest,
    run_self_tuned,
)
from .settings import Scope
from .slices import Outcome, nested_neighbours
from .subset import Subset


class Recognition(NamedTuple):
    table: list[Accuracy]
    by_dimension: list[Accuracy]
    by_r: list[Accuracy]
    by_k: list[Accuracy]
    leanest: Accuracy | None


def recognition(
    subset: Subset, outcomes: list[Outcome], scope: Scope, contenders: list[Contender]
) -> Recognition:
    if not subset.splits:
        return Recognition([], [], [], [], None)
    scores, by_k = Scores(subset, outcomes), []
    for k in dict.fromkeys(split.k for split in subset.splits):  # the largest is last
        splits = subset.splits_at(k)
        swept = [scores.nested(x, splits) for x in scope.methods if x in scores.methods(splits)]
        swept = [_with_times(subset, splits[0], row) for row in swept]
        raw, *given = (
            _contest(subset, splits, each, scope.ranks)
            for each in (Contender(RAW, raw_pixels), *contenders)
        )
        runs = [_run(subset, split, run_self_tuned) for split in tracked(splits, len(splits))]
        table = [raw[0], *swept, *(rows[0] for rows in given)]
        table.append(_scored_runs(subset, splits, runs, SELF_TUNED))
        by_k += table if k else []
    curves = scores.curves(splits) + [point for rows in given for point in rows[1:]]
    leanest = scores.leanest(swept, splits) if swept else None
    return Recognition(table, curves, _peaks_by_r(curves), by_k, leanest)


def _run(subset: Subset, split: int, how: Callable[[Stack, NDArray[Any]], Timed]) -> Timed:
    training, test, _ = subset.splits[split]
    labels = np.asarray(subset.labels)[training]
    timed = how(as_stack(subset.images[training]).annotated(labels=labels), subset.images[test])
    return timed._replace(nearest=training[timed.nearest])


def _with_times(subset: Subset, split: int, row: Accuracy) -> Accuracy:
    """The sweep fits many sizes at once, beside other work, so the chosen one is timed anew."""
    assert row.setting
    run = _run(subset, split, partial(run_nearest, partial(of_setting, row.setting)))
    return replace(row, fit_seconds=run.fit_seconds, recognition_seconds=run.recognition_seconds)


def _contest(
    subset: Subset, splits: Sequence[int], contender: Contender, ranks: Sequence[int]
) -> list[Accuracy]:
    """Its row in the table, and then its curve: the accuracy of its first few features."""
    runs, sizes, prefixes = [], [], []
    for split in tracked(splits, len(splits)):
        run = _run(subset, split, partial(run_nearest, contender.learn))
        features = np.asarray(run.features)
        training, test, _ = subset.splits[split]
        runs.append(run._replace(features=None))
        sizes.append(features[0].size)
        grids = [(1, rank) for rank in ranks if rank < sizes[-1] and contender.is_ordered]
        enrolled, probes = np.split(np.arange(len(training) + len(test)), [len(training)])
        if grids:
            rows = features.reshape(len(features), 1, -1, 1)[:, :, : grids[-1][1]]
            prefixes.append(training[nested_neighbours(rows - rows[0], enrolled, probes, grids)])
    row = _scored_runs(subset, splits, runs, contender.name, round(np.median(sizes)))
    steps = (
        zip(ranks, zip(*prefixes, strict=False), strict=False) if len(prefixes) == len(runs) else ()
    )
    curve = [scored(subset, splits, found, contender.name, numbers=rank) for rank, found in steps]
    return [row, *curve, replace(row, fit_seconds=None, recognition_seconds=None)]


def _scored_runs(
    subset: Subset, splits: Sequence[int], runs: list[Timed], name: str, numbers: int | None = None
) -> Accuracy:
    return replace(
        scored(subset, splits, (run.nearest for run in runs), name, numbers=numbers),
        fit_seconds=min(run.fit_seconds for run in runs),
        recognition_seconds=min(run.recognition_seconds for run in runs),
    )


def _peaks_by_r(curves: list[Accuracy]) -> list[Accuracy]:
    """As in the E2DPCA paper: the best size for each direction and r, where 2DPCA is r = 1."""

    def family(row: Accuracy) -> tuple[str, int]:
        return (row.setting.direction or "", row.setting.r or 1) if row.setting else ("", 0)

    folded = sorted((row for row in curves if family(row)[0]), key=family)
    return [max(rows, key=lambda row: row.accuracy) for _, rows in groupby(folded, family)]
