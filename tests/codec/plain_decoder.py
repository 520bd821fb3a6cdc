"""A slow decoder that follows docs/formats/compressed.md line by line, and checks nothing."""

import io
import json
import math
import struct
import zipfile
import zlib
from collections import defaultdict
from fractions import Fraction
from itertools import product

import imagecodecs
import numpy as np
from pcodec import standalone
from pcodec.wrapped import FileDecompressor

S = 0, 1, 2, 3, 4, 5, 6, 7, 8, 10, 12, 16, 24, 40, 72, 136
M = 65520 * 2**14
P_TAPS = [(0, -1, 0), (0, -1, -1), (0, -1, 1), (0, -2, 0), (0, -1, -2), (0, -2, 1), (-1, 0, 0)]
P_TAPS += [(-1, 0, -1), (-1, -1, 0), (-1, 0, 1), (-1, 1, 0), (-1, -1, -1), (-2, 0, 0)]
OTHER_TAPS = (0, 0), (0, -1), (-1, 0), (-1, -1), (0, 1), (1, 0)
OFFSETS = (0, 0, 1), (0, 1, 0), (0, 1, 1), (0, 1, -1), (0, 0, 2), (0, 2, 0), (1, 0, 0), (2, 0, 0)


def clip(value, low, high):
    return min(max(value, low), high)


def unfold(k):
    return -(k + 1) // 2 if k % 2 else k // 2


def read_block(source):
    return source.read(read_count(source))


def read_count(source):
    byte = source.read(1)[0]
    return byte if byte < 128 else byte - 128 + 128 * read_count(source)


def read_stream(source, count):
    length, k = divmod(read_count(source), 4)
    data, numbers = source.read(length), np.empty(count, f"uint{8 * 2**k}")
    chunk, start = FileDecompressor.new(b"\x04\x01")[0].chunk_decompressor(data, f"u{8 * 2**k}")
    chunk.read_page_into(data[start:], count, numbers)
    return numbers.tolist()


def class_of(expected):
    expected = clip(expected, 2, 2**40 - 1)
    return 2 * expected.bit_length() - 4 + (expected >> (expected.bit_length() - 2))


class Code:
    def __init__(self, source):
        self.words = io.BytesIO(read_block(source) + bytes(6))
        self.plain = int.from_bytes(read_block(source), "little")
        self.height, self.width = int.from_bytes(self.words.read(6)), 2**48 - 1
        self.tables, self.uses = {}, defaultdict(lambda: 16)

    def bits(self, count):
        self.plain, number = divmod(self.plain, 2**count)
        return number

    def number(self, group, k):
        m = (2 + k % 2) * 2 ** min(k // 2, 13)
        T = self.tables.get((group, k)) or [M - M * m**s // (m + 8192) ** s for s in S]
        start, unit = [(T[i] >> 14) + i for i in range(16)] + [65536], self.width >> 16
        token = max(i for i in range(16) if unit * start[i] <= self.height)
        self.height -= unit * start[token]
        self.width = unit * (start[token + 1] - start[token])
        if self.width < 2**32:
            self.height = self.height * 65536 + int.from_bytes(self.words.read(2))
            self.width *= 65536
        r = self.uses[group, k].bit_length() - 1
        self.tables[group, k] = [t + (M * (i > token) - t >> r) for i, t in enumerate(T)]
        self.uses[group, k] = min(self.uses[group, k] + 1, 512)
        if not token:
            return 0
        s = max(k // 2 - 13, 0)
        length = self.bits(5) if token == 15 else s + int(math.log2(S[token + 1] - S[token]))
        return (S[token] - 1) * 2**s + 1 + self.bits(length)


def read_channel(code, source, values, before, guide):
    bits = [bit == "1" for byte in source.read(12) for bit in f"{byte:08b}"]
    flat, still, dark = bits[:3]
    weights = [unfold(read_count(source)) if bit else 0 for bit in bits[3:90]]
    frames, rows, columns = values.shape
    E, U = defaultdict(int), defaultdict(int)

    def at(volume, dt, dy, dx):
        down, across = min(y + dy, rows - 1), min(x + dx, columns - 1)
        down, across = (down - 1, 0) if across < 0 else (down, across)
        return 0 if down < 0 or (dt and not t) else int(volume[max(t + dt, 0), down, across])

    for t, y, x in product(range(frames), range(rows), range(columns)):
        if not x:
            earlier = defaultdict(int, {column: E[y, column] for column in range(columns)})
        w = weights[29 * (2 if not y else 1 if not t else 0) :]
        taps = [np.float32(at(values, *tap)) for tap in P_TAPS]
        for dy, dx in OTHER_TAPS:
            taps += [
                np.float32(guide[clip(y + dy, 0, rows - 1), clip(x + dx, 0, columns - 1)]) / 16
            ]
        taps += [np.float32(at(before, 0, *tap)) for tap in OTHER_TAPS]
        total = sum(
            (np.float32(a) * b for a, b in zip(w[3:], taps, strict=False)), np.float32(w[28])
        )
        places = (0, -1), (-1, 0), (-1, -1), (-1, 1)
        left, up, corner, right = around = [at(values, 0, *place) for place in places]
        median = sorted([left, up, left + up - corner])[1]
        guess = int(total) + w[0] * left + w[1] * at(values, 0, 0, -2) + w[2] * median
        guess = clip(guess, 0, (2**30 - 1) * 4096)
        near = 4 * E[y - 1, x] + 2 * (E[y - 1, x - 1] + E[y - 1, x + 1] + E[y - 2, x])
        near += E[y - 1, x - 2] + E[y - 1, x + 2]
        past = 2 * earlier[x] + earlier[x - 1] + earlier[x + 1] + (10 * U[y, x] >> 4)
        size = near + (past if t else near)
        last, further = (E[y, x - back] if x >= back else earlier[0] for back in (1, 2))
        size += 4 * last + 2 * further if flat or still or any(w[:3]) else size >> 2
        group, k, centre = 0, class_of(256 * size), guess + 2048 >> 12
        if flat and left == up == corner == right and (up > 0 or not dark):
            group, centre = 1, left
        elif still and around == [at(values, -1, *place) for place in places] and left + up > 0:
            group, centre = 2, at(values, -1, 0, 0)
        elif dark and guess <= 256 * size:
            j = class_of(guess + 32 * size)
            group, k = 3 + min(k - j + 1, 5), j
        value = code.number(group, k)
        if group < 3:
            value = centre + unfold(value) * (1 if guess // 2048 % 2 else -1)
        values[t, y, x], E[y, x] = value, min(abs(value - centre), 2**22)
        U[y, x] += 16 * E[y, x] - U[y, x] >> min(t, 3)


def read_array(source, shape, guide=0):
    code, values = Code(source), np.zeros(shape, np.int64)
    guide = np.broadcast_to(np.clip(guide, 0, 2**30), (1, *shape[1:]))[0]
    for c in range(shape[3]):
        read_channel(code, source, values[..., c], values[..., c - 1], guide[..., c])
    return values


def read_signed_array(source, shape):
    return unfold(read_count(source)) + read_array(source, shape)


def read_plane(code, level, parents, cousin, A, grid):
    """From the sizes of its parents and its cousin."""
    (N, Y, X), tiles, mean = grid, range(math.prod(grid)), 2 ** (level - 1)
    F, v, a, U = (defaultdict(int) for _ in range(4))
    for t in tiles:
        F[t] = 12 // len(parents) * sum(q[t] for q in parents) if parents else 12 * mean >> 12

    def expected(t):
        place = 27 * sum(F[u] for u in tiles[t % (Y * X) :: Y * X]) // N
        around = F[t - 1] + F[t + 1] + F[t - X] + F[t + X] + A[t]
        earlier = 205 * cousin[t] + 246 * a[t - Y * X] + 10 * min(U[t % (Y * X)], 2**17)
        return 68 * F[t] + 5 * around + (mean >> 6) + place + earlier

    for i in range(N):
        image = tiles[i * Y * X :][: Y * X]
        for run in (image[start : start + 16] for start in range(0, Y * X, 16)):
            group, total = 0, sum(map(expected, run))
            if total < 1024 and not (run[0] - 1 in image and a[run[0] - 1]):
                if not code.number(2, class_of(total)):
                    continue
                group = 1
            for t in run:
                near = sum(a[u] for u in (t - 1, t - X) if u in image)
                if size := code.number(group, class_of(expected(t) + 328 * near)):
                    v[t], a[t], group = -size if code.bits(1) else size, min(size, 2**17), 0
        for place, t in enumerate(image):
            U[place] += 64 * a[t] - U[place] >> min((i + 1).bit_length() - 1, 3)
    for t in tiles:
        A[t] += 64 * a[t] - A[t] >> 3
    return v, a


def read_planes(source, tile, grid):
    """The band's coefficients, laid out as its tiles are."""
    D, H, W, C = tile
    values = np.zeros([a * b for a, b in zip(tile, (*grid, 1), strict=True)], object)
    values[::D, ::H, ::W] = read_signed_array(source, (*grid, C))
    code, level, A, zeros = Code(source), 0, defaultdict(int), defaultdict(int)
    a = dict.fromkeys(list(product(*map(range, tile)))[C:], zeros)
    for p in a:
        d, h, w, c = p
        if level := min(code.number(3, class_of(4096 * (1 + level))), 30):
            lower = ((*p[:axis], p[axis] - 1, *p[axis + 1 :]) for axis in range(4))
            parents, cousin = [a[q] for q in lower if q in a], a.get((d, h - 1, w + 1, c), zeros)
            v, a[p] = read_plane(code, level, parents, cousin, A, grid)
            values[d::D, h::H, w::W, c] = np.reshape([v[t] for t in range(math.prod(grid))], grid)
    return values


def read_transform(source):
    sizes = list(source.read(6))
    entries = iter(read_stream(source, sum(size**2 for size in sizes)))
    return [
        np.array([next(entries) - 1024 for _ in range(size**2)], object).reshape(size, size)
        for size in sizes
    ]


def apply(matrix, values, axis, starts):
    for line in np.ndindex(*np.delete(values.shape, axis)):
        for start in starts:
            where = (*line[:axis], slice(start, start + len(matrix)), *line[axis:])
            values[where] = [round(Fraction(total, 256)) for total in matrix @ values[where]]


def synthesise(coefficients, matrices):
    values = 32 * coefficients
    for axis, matrix in enumerate(matrices[:4]):
        if len(matrix) > 1:
            apply(matrix, values, axis, range(0, values.shape[axis], len(matrix)))
    for axis, matrix in zip((1, 2), matrices[4:], strict=True):
        side, half = len(matrices[axis]), len(matrix) // 2
        if half:
            apply(matrix, values, axis, range(side - half, values.shape[axis] - side, side))
    return values


def read_synthesis(source, shape, matrices):
    tile = [len(matrix) for matrix in matrices[:4]]
    values = read_planes(source, tile, [math.ceil(shape[a] / tile[a]) for a in range(3)])
    return synthesise(values, matrices)[: shape[0], : shape[1], : shape[2]].astype(np.int64)


def correct(source, pixels, is_dim, is_exact, low, is_whole):
    *cell, dim, seed = (read_count(source) for _ in range(5))
    (unit,), cell = struct.unpack("<d", source.read(8)), (*cell, 1)
    grid = [math.ceil(size / side) for size, side in zip(pixels.shape, cell, strict=True)]
    amounts = read_signed_array(source, grid) * unit
    if cell == (1, 1, 1, 1):
        pixels += amounts
        return
    entries = [(at, tuple(np.floor_divide(at, cell))) for at in np.ndindex(pixels.shape)]
    is_member = ~is_exact & (is_dim | (not dim))
    entries = [(at, own) for at, own in entries if amounts[own] and is_member[at]]
    count, light, carried = (defaultdict(float) for _ in range(3))
    for at, own in entries:
        count[own], light[own] = count[own] + 1, light[own] + (pixels[at] - low)
    B = len(entries).bit_length()
    for i in range(2**B):
        for _ in range(3):
            i = (i + seed) * 0x2C9277B5 % 2**B
            i ^= i >> (B // 2 + 1)
        for at, own in entries[i : i + 1]:
            if amounts[own] > light[own]:
                carried[own] += amounts[own] / count[own]
            elif light[own]:
                carried[own] += amounts[own] * ((pixels[at] - low) / light[own])
            share = round(carried[own]) if is_whole else carried[own]
            pixels[at] += share
            carried[own] -= share


def read_transformed(source, is_exact, matrices, background, meta):
    def units(x):
        return np.clip((x - meta["offset"]) / step * 32, -(2**29), 2**29)

    def finish(values):
        values = np.clip(values, meta["low"], meta["high"])
        return np.rint(values) if is_whole else values

    is_whole = meta["whole"] or "float" not in meta["dtype"]
    (step,), shape = struct.unpack("<d", source.read(8)), is_exact.shape
    base = np.rint(units(background)).astype(np.int64)
    limits = math.floor(units(meta["low"])), math.ceil(units(meta["high"]))
    z = read_synthesis(source, shape, matrices) + base
    z = z.clip(*((-(2**29), 2**29) if "curve" in meta else limits))
    filters = [source.read(24) if source.read(1)[0] else bytes(24) for _ in range(shape[3])]
    weights, total = np.frombuffer(b"".join(filters), np.int8).reshape(-1, 24).T, 128
    for weight, (limit, offset) in zip(weights, product((6, 24, 128), OFFSETS), strict=True):
        for sign in 1, -1:
            moved = (
                (np.arange(n) + sign * o).clip(0, n - 1)
                for n, o in zip(shape, offset, strict=False)
            )
            total = total + weight * (z[np.ix_(*moved)] - z).clip(-limit, limit)
    values = (z + (total >> 8) - base) * (step / 32) + background
    if "curve" in meta:
        a, b, c = np.transpose(meta["curve"])
        values = values * (b * np.maximum(values, 0) + a) + c
    pixels = finish(values)
    is_dim = pixels < struct.unpack("<d", source.read(8))[0]
    for _ in range(source.read(1)[0]):
        correct(source, pixels, is_dim, is_exact, meta["low"], is_whole)
        pixels = finish(pixels)
    return pixels


def read_lossless(form, source, shape, background, meta):
    dtype, has_mean = np.dtype(meta["dtype"].replace("bool", "uint8")), bool(meta["mean_step"])
    if form == 1:
        (least,) = struct.unpack("<q", source.read(8))
        return least + read_array(source, shape, np.rint((background - least) * 16) * has_mean)
    if form == 2:
        read_count(source)
        values, guide = standalone.simple_decompress(read_block(source)), 0
        if has_mean and len(values) > 1 and np.isfinite(V := values.astype(float)).all():
            j = (np.sum(background[..., None] > V, axis=-1) - 1).clip(0, len(V) - 2)
            f = (background - V[j]) / np.where(V[j + 1] > V[j], V[j + 1] - V[j], np.inf)
            guide = np.rint((j + f.clip(0, 1)) * 16)
        return values[read_array(source, shape, guide)]
    if form == 3:
        return standalone.simple_decompress(read_block(source)).reshape(shape)
    data = np.frombuffer(imagecodecs.zstd_decode(read_block(source)), np.uint8)
    data = data.reshape(dtype.itemsize, -1).T.ravel() if form == 5 else data
    return data.view(dtype).reshape(shape)


def read_exact(source):
    """The places and bit patterns of the missing pixels, or of the outliers."""
    if not (block := read_block(source)):
        return [], []
    source = io.BytesIO(block)
    bits = "".join(f"{byte:08b}" for byte in zlib.decompress(read_block(source)))
    places = [place for place, bit in enumerate(bits) if bit == "1"]
    return places, read_stream(source, len(places))


def decode(path, forms=None):
    """The images. The set `forms` is told of each band's form."""
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    meta, model = json.loads(zlib.decompress(members["compressed"])), io.BytesIO(members["model"])
    n, rows, columns, channels = [*meta["shape"], 1][:4]
    images, matrices = np.empty((n, rows, columns, channels), meta["dtype"]), read_transform(model)
    bands = [slice(top, top + meta["band"]) for top in range(0, rows, meta["band"])]
    backgrounds = np.full((1, rows, columns, channels), float(meta["offset"]))
    for band in bands if meta["mean_step"] else ():
        mean = read_synthesis(model, backgrounds[:, band].shape, [[[256]], *matrices[1:]])
        backgrounds[:, band] += mean * (meta["mean_step"] / 32)
    for index, start in enumerate(range(0, n, meta["chunk"])):
        chunk, part = io.BytesIO(members[str(index)]), images[start : start + meta["chunk"]]
        blocks, is_exact = (
            [io.BytesIO(read_block(chunk)) for _ in bands],
            np.zeros(part.shape, bool),
        )
        exact = [read_exact(chunk) for _ in range(2) if chunk.tell() < len(members[str(index)])]
        for places, _ in exact:
            is_exact.flat[places] = True
        for band, source in zip(bands, blocks, strict=True):
            form, background = source.read(1)[0], backgrounds[:, band]
            part[:, band] = (
                read_lossless(form, source, part[:, band].shape, background, meta)
                if form
                else read_transformed(source, is_exact[:, band], matrices, background, meta)
            )
            (set() if forms is None else forms).add(form)
        for places, patterns in exact:
            part.view(f"u{images.itemsize}").flat[places] = patterns
    return images.reshape(meta["shape"])
