import tracemalloc
from pathlib import Path

import numpy as np
import pytest
from codec.made_up import bytes_scene, contents, forge

from eigenimage import compress, decompress, read_stack
from eigenimage.codec.streams import pack_counted, pack_numbers

SOUND = Path(__file__).with_name("version1.eig")


def mutated(data, rng):
    """Overwrite, drop or insert a few bytes."""
    start = rng.integers(len(data))
    dropped, added = [(1, 1), (4, 4), (3, 0), (0, 2), (len(data), 0)][rng.integers(5)]
    return data[:start] + rng.bytes(added) + data[start + dropped :]


def test_damage_is_named_by_chunk_and_spares_the_others(path, small_bands):
    compress(bytes_scene(), path, psnr=35)
    sound, size = decompress(path), read_stack(path).source.chunk
    data = bytearray(path.read_bytes())
    data[data.index(contents(path)[1]["1"]) + 20] ^= 4
    path.write_bytes(data)
    stack = read_stack(path)
    with pytest.raises(ValueError, match=rf"chunk 1 \(images {size} to {2 * size - 1}\).*checksum"):
        stack[size]
    np.testing.assert_array_equal(stack[:size], sound[:size])
    np.testing.assert_array_equal(stack[2 * size :], sound[2 * size :])
    with pytest.raises(ValueError, match="chunk 1"):
        decompress(path, path.with_suffix(".npy"))
    assert list(path.parent.iterdir()) == [path]


def test_bad_bytes_never_give_a_wrong_image(path):
    rng, data, sound = np.random.default_rng(0), SOUND.read_bytes(), decompress(SOUND)
    complaints = []
    for _ in range(300):
        path.write_bytes(mutated(data, rng))
        try:
            np.testing.assert_array_equal(decompress(path), sound)
        except ValueError as error:
            complaints.append(str(error))
    assert len(complaints) > 250
    assert all(path.name in complaint for complaint in complaints)


@pytest.mark.filterwarnings("error")
def test_bad_bytes_under_sound_checksums_give_images_or_a_clear_error(path, capfd):
    rng, (meta, members) = np.random.default_rng(0), contents(SOUND)
    complaints = []
    for name in rng.choice(list(members), 300):
        forge(path, meta, members | {name: mutated(members[name], rng)})
        try:
            assert list(decompress(path).shape) == meta["shape"]
        except ValueError as error:
            complaints.append(str(error))
    assert len(complaints) > 200
    assert all(f"{path} is damaged in " in complaint for complaint in complaints)
    assert capfd.readouterr().err == ""


ABSURD = [None, "1", [], {}, [[1]], float("nan"), float("inf"), 10**400]
FIELDS = ["shape", "dtype", "chunk", "band", "low", "high", "offset", "whole", "step", "mean_step"]
FIELDS += ["correction_step", "names", "labels", "pixel_size"]


@pytest.mark.parametrize("field", FIELDS)
def test_absurd_fields_are_refused(field, path):
    meta, members = contents(SOUND)
    for value in ABSURD:
        with pytest.raises(ValueError, match="damaged in its header"):
            decompress(forge(path, meta | {field: value}, members))


@pytest.mark.parametrize(
    "change",
    [
        {"shape": [10**12, 19, 10, 2]},
        {"shape": [20, 10**5, 10**5, 2]},
        {"shape": [20, 10**5, 10, 2], "band": 1, "chunk": 1},
        {"shape": [20, 19, 10, 3]},
        {"shape": [20, -19, 10, 2]},
        {"chunk": 10**9},
        {"band": 10**9},
        {"dtype": "object"},
        {"low": 10**6, "high": 10**7},
        {"labels": ["x" * 10**5] + [""] * 10**4},
    ],
)
def test_huge_or_impossible_claims_are_refused_before_memory_is_taken(change, path):
    meta, members = contents(SOUND)
    forge(path, meta | change, members)
    tracemalloc.start()
    try:
        with pytest.raises(ValueError, match="damaged in its header"):
            decompress(path)
        assert tracemalloc.get_traced_memory()[1] < 2**24
    finally:
        tracemalloc.stop()


def numbers(*values):
    return pack_numbers(np.array(values, np.uint64))


def one_class(count, run, magnitude):
    return (
        b"\1" + numbers(1) + numbers(count, *[0] * 24) + numbers(run) + numbers(magnitude) + b"\0"
    )


@pytest.mark.parametrize(
    ("band", "complaint"),
    [
        (b"\7", "no known form"),
        (b"\1" + numbers(0) + b"\0", "left over"),
        (b"\1" + numbers(99), "wrong numbers"),
        (b"\1" + b"\xff" * 9, "count is too long"),
        (b"\1\x08\x20\0", "not plain Pco"),
        (one_class(2**40, 0, 0), "wrong numbers"),
        (one_class(1, 2**63, 0), "wrong numbers"),
        (one_class(1, 0, 2**31), "wrong numbers"),
        (b"\0" + numbers(0x7FC00000), "NaN"),
    ],
)
def test_absurd_bands_are_refused(band, complaint, path):
    compress(np.ones((1, 1, 1), np.float32), path, max_error=0)
    meta, members = contents(path)
    with pytest.raises(ValueError, match=f"chunk 0 .*{complaint}"):
        decompress(forge(path, meta, members | {"0": pack_counted(band)}))
