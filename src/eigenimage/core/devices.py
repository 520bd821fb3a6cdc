"""A stack whose blocks travel to a PyTorch device as they are read."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from .arrays import Array, float_dtype
from .blocks import block_size
from .stack import Stack, read

STREAMED_PIXELS = 2**23


@dataclass(frozen=True)
class OnDevice:
    source: Stack
    device: str

    def __post_init__(self) -> None:
        try:
            import torch
        except ModuleNotFoundError as error:
            raise ImportError("A device needs PyTorch. Run: pip install torch") from error
        try:
            torch.zeros(1, dtype=getattr(torch, float_dtype(self.source).name), device=self.device)
        except (AssertionError, RuntimeError, TypeError) as error:
            cause = str(error).splitlines()[0]
            raise ValueError(f"PyTorch cannot compute on {self.device!r}: {cause}") from error

    @property
    def shape(self) -> tuple[int, ...]:
        return self.source.shape

    @property
    def dtype(self) -> Any:
        return self.source.dtype

    @property
    def names(self) -> list[str] | None:
        return getattr(self.source, "names", None)

    @property
    def chunk(self) -> int:
        return block_size(self.source, STREAMED_PIXELS)

    def __getitem__(self, span: slice) -> Array:
        import torch

        block = np.require(read(self.source, span), self.dtype.newbyteorder("="), ["C", "W"])
        return torch.from_numpy(block).to(self.device)


def on_device(stack: Stack, device: str | None) -> Stack:
    return stack if device is None else OnDevice(stack, device)
