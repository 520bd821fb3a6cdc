"""Compress a stack to a stated PSNR, largest error or ratio."""

import math
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from ..core.quality import decibels
from ..core.stack import Stack, as_stack, size_text
from ..core.threads import single_blas_thread
from ..io.atomic import StrPath, check_output
from ..io.container import Member, container_size, write_container
from ..io.lazy import annotations
from . import header
from .bands import Scheme
from .learning import identity
from .passes import Pass, Tally
from .search import Search
from .survey import RUN_ROW_VALUES, Survey, survey
from .tuning import Tuner

WINDOW = 0.1
"""The decibels that a PSNR may have to spare."""


@dataclass(frozen=True)
class Compression:
    bytes: int
    ratio: float
    psnr: float
    data_range: float
    max_error: float
    worst_image: int
    worst_psnr: float
    note: str | None = None


class _Rejected(Exception):
    pass


class Job:
    def __init__(self, stack, path, data_range, overwrite):
        self.found = survey(stack)
        self.path, self.overwrite = path, overwrite
        self.values = math.prod(stack.shape)
        self.raw_bytes = self.values * self.found.dtype.itemsize
        is_8_bit = self.found.dtype in (np.uint8, np.int8)
        self.data_range = data_range or (255.0 if is_8_bit else self.found.span)
        self.notes = annotations(stack)

    def psnr(self, squared_error, images):
        if not squared_error:
            return math.inf
        return decibels(squared_error / images / math.prod(self.found.stack.shape[1:]), self.data_range / self.found.span)

    def write(self, work, accept=lambda result: True):
        meta = {**header.describe(work.layout, work.scheme), **self.notes}
        result = None
        def members():
            nonlocal result
            yield header.MODEL, work.model
            chunks = work.layout.chunks
            for index, data in enumerate(work.encode(chunks)):
                yield str(index), data
            t = work.tally
            size = container_size(header.KIND, meta, [(header.MODEL, work.model), *((str(i), b"") for i in range(len(chunks)))]) + t.bytes
            result = Compression(size, self.raw_bytes/size, self.psnr(t.squared_error, t.images), self.data_range, t.largest_error, -t.worst[1], self.psnr(t.worst[0], 1))
            if not accept(result): raise _Rejected
        try:
            write_container(self.path, header.KIND, meta, members(), overwrite=self.overwrite)
        except _Rejected: pass
        return result


def compress(images, path, *, psnr=None, max_error=None, data_range=None, overwrite=False):
  with single_blas_thread:
    stack = as_stack(images)
    job = Job(stack, path, data_range, overwrite); found = job.found
    tuner = Tuner(found); n = stack.shape[0]
    if max_error is not None:
        r = job.write(Pass(found, s:=tuner.bounded_scheme(2*max_error+1), max_error)); return r, tuner.design, s.step
    search = Search(4.5 * job.data_range * 10 ** (-psnr / 20), tuner.finest, tuner.coarsest)
    on_sample = lambda step: job.psnr(tuner.estimate(tuner.scheme(step), dry=True).squared_error, n) - psnr
    search.run(on_sample, .04, (-.5,.5), 12)
    tuner.choose_design(search.step)
    log=[len(search.tried)]
    def dry(step):
        work = Pass(found, tuner.scheme(step)); deque(work.encode(work.layout.chunks, dry=True), 0)
        return job.psnr(work.tally.squared_error, work.tally.images) - psnr
    search.run(dry, .04, (-.4,.4), 12); log.append([round(v,2) for v in search.tried.values()])
    res=[]
    def real(step):
        res.append(job.write(Pass(found, tuner.scheme(step)), lambda r: 0<=r.psnr-psnr<=.1)); return res[-1].psnr-psnr
    search.run(real, .04, (0,.1), 12); log.append([round(v,2) for v in search.tried.values()])
    return res[-1], tuner.design, log
