"""A slow decoder that follows docs/formats/compressed-1.md line by line, and checks nothing."""

import io
import json
import math
import zipfile
from collections import deque
from itertools import accumulate, product

import numpy as np
from codec.plain_decoder import read_count, read_stream, read_transform, synthesise


def read_sequences(source):
    counts = read_stream(source, 25)
    pairs = [
        list(zip(read_stream(source, count), read_stream(source, count), strict=True))
        if count
        else []
        for count in counts
    ]
    signs = iter("".join(f"{byte:08b}" for byte in source.read(math.ceil(sum(counts) / 8))))
    sequences = [deque() for _ in pairs]
    for sequence, own in zip(sequences, pairs, strict=True):
        for run, magnitude in own:
            sequence += [0] * run + [-magnitude - 1 if next(signs) == "1" else magnitude + 1]
    return sequences


def read_planes(source, tile, grid):
    """The band's values, laid out as its tiles are."""
    (N, Y, X), tiles = grid, math.prod(grid)
    planes = list(product(*map(range, tile)))
    levels = dict(zip(planes, read_stream(source, len(planes)), strict=True))
    sequences = read_sequences(source) if any(levels.values()) else []
    v, first = ({p: [0] * tiles for p in planes} for _ in range(2))
    K = sum(side > 1 for side in tile)
    for p in sorted(filter(levels.get, planes), key=sum):
        parents = ([(*p[:a], p[a] - 1, *p[a + 1 :]) for a in range(4) if p[a]] * K)[:K]
        own = first[p] = [sum(min(abs(v[q][t]), 511) for q in parents) for t in range(tiles)]
        for t in range(tiles):
            second = sum(first[q][t] for q in parents)
            around = sum(own[u] for u in (t - 1, t + 1, t - X, t + X) if 0 <= u < tiles)
            place = 1024 * sum(own[t % (Y * X) :: Y * X]) // N
            expected = 256 * (8 * own[t] + 2 * second + around) + place + 2 ** (levels[p] - 1)
            sequence = sequences[min(expected.bit_length() - 1, 24)]
            v[p][t] = sequence.popleft() if sequence else 0
    values = np.zeros([a * b for a, b in zip(tile, (*grid, 1), strict=True)], object)
    base = v[0, 0, 0, 0]
    for t, (i, y, x) in enumerate(product(*map(range, grid))):
        base[t] += ((base[t - 1] if x else 0) + (base[t - X] if y else 0)) // 2
        for d, h, w, c in planes:
            values[i * tile[0] + d, y * tile[1] + h, x * tile[2] + w, c] = v[d, h, w, c][t]
    return values


def read_layer(source, shape, matrices, transformed=True):
    tile = [len(matrix) for matrix in matrices[:4]]
    values = read_planes(source, tile, [math.ceil(shape[a] / tile[a]) for a in range(3)])
    values = synthesise(values, matrices) if transformed else values
    return values[: shape[0], : shape[1], : shape[2]].astype(np.float64)


def read_band(source, shape, matrices, background, meta):
    def finish(values):
        values = np.clip(values, meta["low"], meta["high"])
        return (np.rint(values) if dtype.kind != "f" or meta["whole"] else values).astype(dtype)

    form, dtype = source.read(1)[0], np.dtype(meta["dtype"])
    if form == 0:
        sums = accumulate(read_stream(source, math.prod(shape)))
        bits = np.array([total % 256**dtype.itemsize for total in sums], f"u{dtype.itemsize}")
        return bits.view(dtype).reshape(shape[3], *shape[:3]).transpose(1, 2, 3, 0)
    pixels = finish(read_layer(source, shape, matrices) * (meta["step"] / 32) + background)
    if form == 2:
        corrections = read_layer(source, shape, matrices, transformed=False)
        pixels = finish(corrections * meta["correction_step"] + pixels)
    return pixels


def decode(path):
    with zipfile.ZipFile(path) as archive:
        members = {name: io.BytesIO(archive.read(name)) for name in archive.namelist()}
    meta, model = json.load(members["eigenimage.json"])["meta"], members["model"]
    n, rows, columns, channels = [*meta["shape"], 1][:4]
    matrices = read_transform(model)
    images = np.empty((n, rows, columns, channels), meta["dtype"])
    for top in range(0, rows, meta["band"]):
        band, background = images[:, top : top + meta["band"]], meta["offset"]
        if meta["mean_step"]:
            mean = read_layer(model, band[:1].shape, [[[256]], *matrices[1:]])
            background = mean * (meta["mean_step"] / 32) + background
        for index, start in enumerate(range(0, n, meta["chunk"])):
            chunk, part = members[str(index)], band[start : start + meta["chunk"]]
            source = io.BytesIO(chunk.read(read_count(chunk)))
            part[:] = read_band(source, part.shape, matrices, background, meta)
    return images.reshape(meta["shape"])
