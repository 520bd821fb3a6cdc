"""The vector instructions that the kernel's loops are made of, in portable LLVM IR.

A vector has 16 lanes, which LLVM spreads over the registers of the CPU at hand. A lane holds a
float or, in an int32 array, the same pixel of two images as int16. A tile is a few vectors that
stay in registers. Each helper takes an array and the index of a vector's first lane, and checks
no bounds.
"""

from collections.abc import Callable, Iterable
from typing import Any

from llvmlite import ir
from numba import config, types
from numba.core import cgutils
from numba.core.codegen import get_host_cpu_features
from numba.extending import intrinsic, models, register_model

LANES = 16
_FEATURES = get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES
HAS_WIDE_REGISTERS = "+avx512bw" in _FEATURES
REGISTER_BYTES = 2048 if HAS_WIDE_REGISTERS else 512
"""All the vector registers of AVX-512, and of AVX2 or Arm's NEON."""

_INT16, _INT32 = ir.IntType(16), ir.IntType(32)
_helper: Callable[[Callable[..., Any]], Callable[..., Any]] = intrinsic(prefer_literal=True)


class Tile(types.Type):  # type: ignore[misc]
    def __init__(self, dtype: Any, rows: int) -> None:
        self.dtype, self.rows = dtype, rows
        super().__init__(f"Tile({dtype}, {rows})")


@register_model(Tile)
class _TileModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, tile: Tile) -> None:
        vector = ir.VectorType(manager.lookup(tile.dtype).get_value_type(), LANES)
        super().__init__(manager, tile, ir.ArrayType(vector, tile.rows))


@_helper
def zero_tile(_: Any, like: Any, whole: Any) -> Any:
    """Zeros of an array's dtype, in the most rows that fit the registers and divide a constant."""
    room = REGISTER_BYTES // (LANES * like.dtype.bitwidth // 8) - 2  # beside the two factors
    tile = Tile(like.dtype, max(x for x in range(1, room + 1) if not whole.literal_value % x))
    return tile(like, whole), lambda context, *_: context.get_value_type(tile)(None)


@_helper
def height(_: Any, tile: Any) -> Any:
    return types.intp(tile), lambda context, *_: context.get_constant(types.intp, tile.rows)


@_helper
def add_outer(_: Any, tile: Any, left: Any, left_at: Any, right: Any, right_at: Any) -> Any:
    """The tile plus the outer product of a few lanes of `left` with a vector of `right`."""

    def build(context: Any, builder: Any, _: Any, values: Any) -> Any:
        sums = values[0]
        factors = _Place(context, builder, left, *values[1:3])
        vector = _Place(context, builder, right, *values[3:]).load()
        for row in range(tile.rows):
            total = _multiply_add(
                builder, factors.broadcast(row), vector, builder.extract_value(sums, row)
            )
            sums = builder.insert_value(sums, total, row)
        return sums

    return tile(tile, left, left_at, right, right_at), build


@_helper
def add_tile(_: Any, tile: Any, weight: Any, target: Any, at: Any) -> Any:
    """Add a multiple of the tile to consecutive rows of an array of floats, which may be wider."""

    def build(context: Any, builder: Any, _: Any, values: Any) -> None:
        place = _Place(context, builder, target, *values[2:])
        weights = _broadcast(builder, values[1])
        widen = builder.sitofp if tile.dtype == types.int32 else builder.fpext
        for row in range(tile.rows):
            terms = widen(builder.extract_value(values[0], row), weights.type)
            place.store(_multiply_add(builder, weights, terms, place.load(row)), row)

    return types.void(tile, target.dtype, target, at), build


@_helper
def copy_vector(_: Any, source: Any, source_at: Any, target: Any, target_at: Any) -> Any:
    def build(context: Any, builder: Any, _: Any, values: Any) -> None:
        vector = _Place(context, builder, source, *values[:2]).load()
        _Place(context, builder, target, *values[2:]).store(vector)

    return types.void(source, source_at, target, target_at), build


@_helper
def copy_transposed(_: Any, source: Any, source_at: Any, target: Any, target_at: Any) -> Any:
    """Transpose the vectors of 16 consecutive rows, by four rounds of interleaving."""

    def build(context: Any, builder: Any, _: Any, values: Any) -> None:
        vectors = list(map(_Place(context, builder, source, *values[:2]).load, range(LANES)))
        zipped = [lane // 2 + lane % 2 * LANES for lane in range(2 * LANES)]
        for _round in range(4):
            vectors = [
                _shuffle(builder, upper, lower, half)
                for upper, lower in zip(vectors[: LANES // 2], vectors[LANES // 2 :], strict=True)
                for half in (zipped[:LANES], zipped[LANES:])
            ]
        place = _Place(context, builder, target, *values[2:])
        for row, vector in enumerate(vectors):
            place.store(vector, row)

    return types.void(source, source_at, target, target_at), build


def _multiply_add(builder: Any, left: Any, right: Any, total: Any) -> Any:
    if total.type.element != _INT32:
        product = builder.fmul(left, right, flags=["contract"])
        return builder.fadd(total, product, flags=["contract"])
    # LLVM knows this pattern as pmaddwd or vpdpwssd on x86, and as widening products on Arm.
    narrow, wide = ir.VectorType(_INT16, 2 * LANES), ir.VectorType(_INT32, 2 * LANES)
    products = builder.mul(*(builder.sext(builder.bitcast(x, narrow), wide) for x in (left, right)))
    halves = (_shuffle(builder, products, products, range(odd, 2 * LANES, 2)) for odd in (0, 1))
    return builder.add(total, builder.add(*halves))


def _broadcast(builder: Any, value: Any) -> Any:
    first = builder.insert_element(ir.VectorType(value.type, LANES)(None), value, _INT32(0))
    return _shuffle(builder, first, first, [0] * LANES)


def _shuffle(builder: Any, first: Any, second: Any, lanes: Iterable[int]) -> Any:
    order = list(lanes)
    return builder.shuffle_vector(first, second, ir.VectorType(_INT32, len(order))(order))


class _Place:
    """A position in an array, from which rows go down and lanes go along its last two axes."""

    def __init__(self, context: Any, builder: Any, kind: Any, array: Any, index: Any) -> None:
        self._builder = builder
        self._alignment = kind.dtype.bitwidth // 8
        self._vector = ir.VectorType(context.get_data_type(kind.dtype), LANES)
        array = context.make_array(kind)(context, builder, array)
        *outer, first_row, first_lane = cgutils.unpack_tuple(builder, index)

        def address(row: int, lane: int) -> Any:
            inner = [
                builder.add(at, at.type(n)) for at, n in ((first_row, row), (first_lane, lane))
            ]
            return cgutils.get_item_pointer(context, builder, kind, array, outer + inner)

        self._address = address

    def load(self, row: int = 0) -> Any:
        return self._builder.load(self._vector_address(row), align=self._alignment)

    def store(self, vector: Any, row: int = 0) -> None:
        self._builder.store(vector, self._vector_address(row), align=self._alignment)

    def broadcast(self, lane: int) -> Any:
        return _broadcast(self._builder, self._builder.load(self._address(0, lane)))

    def _vector_address(self, row: int) -> Any:
        return self._builder.bitcast(self._address(row, 0), self._vector.as_pointer())
