"""The rank of each 8- or 16-bit pattern among those that occur, three times as fast as NumPy."""

from ...core.kernel.compiling import compiled
from ..transform import Numbers


@compiled
def mark_used(patterns: Numbers, is_used: Numbers) -> None:
    for pattern in patterns:
        is_used[pattern] = True


@compiled
def look_up(patterns: Numbers, table: Numbers, out: Numbers) -> None:
    for index in range(len(patterns)):
        out[index] = table[patterns[index]]
