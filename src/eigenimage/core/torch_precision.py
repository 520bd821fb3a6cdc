"""PyTorch's products in true float32, with the user's settings put back afterwards."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import torch

from .threads import ProcessLock

_settings = ProcessLock()


@contextmanager
def full_precision(device: Any) -> Iterator[None]:
    """Switch off autocast, and the TF32 or bfloat16 that stands in for float32.

    The latter is set for the whole process, through two interfaces that must agree with each other.
    """
    backends = (torch.backends.cuda.matmul, torch.backends.mkldnn.matmul)
    with _settings, torch.autocast(device.type, enabled=False):
        by_backend = [backend.fp32_precision for backend in backends]
        overall = "highest"
        if {"tf32", "bf16"}.isdisjoint(by_backend):
            yield
            return
        with suppress(RuntimeError):  # raised if only the backends were set
            overall = torch.get_float32_matmul_precision()
        torch.set_float32_matmul_precision("highest")
        try:
            yield
        finally:
            torch.set_float32_matmul_precision(overall)
            for backend, precision in zip(backends, by_backend, strict=True):
                backend.fp32_precision = precision
