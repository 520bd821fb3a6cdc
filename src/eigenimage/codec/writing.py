"""Write a compressed file in one pass, and keep it only if it turns out as wanted."""

import math
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

from ..core.quality import decibels
from ..io.container import Member, container_size, write_container
from ..io.paths import StrPath
from . import header
from .passes import Pass, StepChooser
from .result import Compression
from .scheme import SUMS_ONLY, Constraints, Scheme
from .survey import Survey

MOST_CORRECTIONS = 0.5
"""Of a file's bytes. Faces, cells and videos spend 0.01 to 0.1."""
MOST_DRAFT_BYTES = 2**25
"""A larger draft is not held in memory, and is encoded again if it is kept."""


class CostlySumsError(Exception):
    """Corrections take most of a file, so one that loses less may be smaller."""


class _Unwanted(Exception):
    """Ends a write, so that its file is dropped."""


class Draft(NamedTuple):
    """A file that has been encoded and measured, but not stored."""

    result: Compression
    work: Pass
    chunks: list[bytes]


@dataclass
class Writer:
    survey: Survey
    path: StrPath
    overwrite: bool
    data_range: float
    written: Compression | None = None

    @cached_property
    def notes(self) -> dict[str, Any]:
        metadata, apart = self.survey.stack.metadata, self.survey.apart
        if apart is None or len(apart.inputs) == 1:
            return metadata.notes
        return metadata.notes | {"missing": "array" if metadata.is_masked_array else "mask"}

    @property
    def pixel_bytes(self) -> int:
        return math.prod(self.survey.stack.shape) * self.survey.dtype.itemsize

    def psnr(self, squared_error: float, images: int) -> float:
        """From an error in units of the stack's range."""
        if not squared_error:
            return math.inf
        mean = (
            squared_error
            / images
            / math.prod(self.survey.stack.shape[1:])
            / self.survey.valid_share
        )
        return decibels(mean, self.data_range) - 20 * math.log10(self.survey.span)

    def write(
        self,
        scheme: Scheme,
        wanted: Callable[[Compression], bool] = lambda _: True,
        constraints: Constraints = SUMS_ONLY,
        choose_step: StepChooser | None = None,
        give_up_past: float = math.inf,
    ) -> Compression:
        """Encode the stack. If the result is wanted, keep the file and record it in `written`.

        Past so many bytes, it raises `CostlySumsError` once most of them are corrections.
        """
        work = Pass(self.survey, scheme, constraints)
        with closing(work.encode(self.survey, choose_step)) as chunks:
            return self._store(work, chunks, wanted, give_up_past)

    def draft(self, scheme: Scheme) -> Draft:
        work, held = Pass(self.survey, scheme, SUMS_ONLY), []

        def hold(chunk: bytes) -> bytes:
            if work.tally.bytes <= MOST_DRAFT_BYTES:
                held.append(chunk)
            return chunk

        with closing(work.encode(self.survey, None)) as chunks:
            return Draft(self._store(work, map(hold, chunks), lambda _: False), work, held)

    def keep(self, draft: Draft) -> None:
        if len(draft.chunks) == len(draft.work.layout.chunks):
            self._store(draft.work, draft.chunks, lambda _: True)
        else:
            self.write(draft.work.scheme)

    def _store(
        self,
        work: Pass,
        chunks: Iterable[bytes],
        wanted: Callable[[Compression], bool],
        give_up_past: float = math.inf,
    ) -> Compression:
        meta: dict[str, Any] = {}
        results, version = [], header.VERSION

        def members() -> Iterator[Member]:
            names = list(map(str, range(len(work.layout.chunks))))
            fields, model = header.pack_header(work.layout, work.scheme, self.notes), work.model()
            yield from (first := [(header.HEADER, fields), (header.MODEL, model)])
            for member in zip(names, chunks, strict=True):
                _check_corrections(work, len(fields) + len(model), give_up_past)
                yield member
            loss = self._loss(work)
            meta["summary"] = _summary(loss, work)
            frame = [*first, *((name, b"") for name in names)]
            size = container_size(header.KIND, meta, frame, version) + work.tally.bytes
            results.append(self._sized(loss, size))
            if not wanted(results[0]):
                raise _Unwanted

        with suppress(_Unwanted):
            write_container(
                self.path, header.KIND, meta, members(), overwrite=self.overwrite, version=version
            )
            self.written = results[0]
        return results[0]

    def _loss(self, work: Pass) -> Compression:
        tally, (worst_error, minus_worst) = work.tally, work.tally.worst
        psnr = self.psnr(tally.squared_error, tally.images)
        worst_psnr = self.psnr(worst_error, 1)
        largest = tally.largest_error
        loss = psnr, self.data_range, largest, -minus_worst, worst_psnr
        bias = tally.error / tally.magnitude if tally.error else 0.0
        return Compression(0, 0, *loss, bias=bias, outliers=tally.outliers)

    def _sized(self, result: Compression, size: int) -> Compression:
        return replace(result, bytes=size, ratio=self.pixel_bytes / size)


def _check_corrections(work: Pass, shared_bytes: int, give_up_past: float) -> None:
    size = work.tally.bytes + shared_bytes * work.tally.images / work.layout.shape[0]
    if size > give_up_past and work.tally.correction_bytes > MOST_CORRECTIONS * size:
        raise CostlySumsError


def _summary(loss: Compression, work: Pass) -> dict[str, Any]:
    """What `eigenimage info` shows."""
    count, *image = work.layout.shape
    stack = {"images": count, "image_shape": image, "dtype": work.scheme.dtype.name}
    psnr = {"psnr": round(loss.psnr, 3)} if loss.psnr < math.inf else {}
    return {**stack, **psnr, "max_error": loss.max_error}
