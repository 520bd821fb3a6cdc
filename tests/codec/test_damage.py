import json
import tracemalloc
import zlib
from pathlib import Path

import numpy as np
import pytest
from codec.made_up import bytes_scene, contents, forge

from eigenimage import compress, decompress, read_stack
from eigenimage.codec.streams import pack_counted, pack_numbers
from eigenimage.core.conversion import as_stack

SOUND = Path(__file__).with_name("version1.eig")
STORED = sorted(SOUND.parent.glob("version*.eig"))
each_stored = pytest.mark.parametrize("stored", STORED, ids=lambda path: path.stem)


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


@pytest.mark.parametrize("missing", [1, 30, 400, 2500])
def test_a_file_that_is_cut_short_gives_up_its_whole_chunks(missing, path, small_bands, run):
    compress(as_stack(bytes_scene(40)).annotated(pixel_size=(2, 3)), path, psnr=45)
    sound, size, data = decompress(path), read_stack(path).source.chunk, path.read_bytes()
    chunks = [member for name, member in contents(path)[1].items() if name.isdecimal()]
    whole = min(40, size * sum(chunk in data[:-missing] for chunk in chunks))
    path.write_bytes(data[:-missing])
    stack, output = read_stack(path), path.with_suffix(".npy")
    np.testing.assert_array_equal(stack[:whole], sound[:whole])
    assert (len(stack), stack.pixel_size) == (40, (2, 3))
    assert "cut short" in run("info", path).err
    if whole < 40:
        complaint = run("decompress", path, "-o", output).err
        assert f"--frames 0:{whole}" in " ".join(complaint.split())
        assert not output.exists()
    run("decompress", path, "-o", output, "--frames", f"0:{whole}")
    np.testing.assert_array_equal(np.load(output), sound[:whole])


@each_stored
def test_bad_bytes_never_give_a_wrong_image(stored, path):
    rng, data, sound = np.random.default_rng(0), stored.read_bytes(), decompress(stored)
    complaints = []
    for _ in range(300):
        path.write_bytes(mutated(data, rng))
        try:
            np.testing.assert_array_equal(decompress(path), sound)
        except ValueError as error:
            complaints.append(str(error))
    assert len(complaints) > 100
    assert all(path.name in complaint for complaint in complaints)


@each_stored
@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_bad_bytes_under_sound_checksums_give_images_or_a_clear_error(stored, path, capfd):
    rng, (meta, members) = np.random.default_rng(0), contents(stored)
    version, shape = int(stored.stem[7]), decompress(stored).shape
    capfd.readouterr()
    complaints = []
    for name in rng.choice(list(members), 300):
        forge(path, meta, members | {name: mutated(members[name], rng)}, version)
        try:
            assert decompress(path).shape == shape
        except ValueError as error:
            complaints.append(str(error))
    assert len(complaints) > 100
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


@pytest.mark.parametrize("field", [*FIELDS[:10], "version", "curve"])
def test_absurd_fields_of_version_2_are_refused(field, path):
    meta, members = contents(SOUND.with_stem("version2"))
    fields = json.loads(zlib.decompress(members["compressed"]))
    for value in ABSURD:
        header = zlib.compress(json.dumps(fields | {field: value}).encode())
        with pytest.raises(ValueError, match="damaged in its header"):
            decompress(forge(path, meta, members | {"compressed": header}, 2))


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
def test_absurd_bands_of_version_1_are_refused(band, complaint, path):
    meta, members = contents(SOUND.with_stem("version1-verbatim"))
    meta["shape"] = [1, 1, 1]
    with pytest.raises(ValueError, match=f"chunk 0 .*{complaint}"):
        decompress(forge(path, meta, members | {"0": pack_counted(band)}))
