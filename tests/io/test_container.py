import io
import json
import pickle
import zipfile
import zlib
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from eigenimage.io.atomic import atomic_output, discard_drafts
from eigenimage.io.container import (
    MANIFEST,
    Container,
    check_replaceable,
    container_size,
    write_container,
)

META = {"labels": ["Zoë", "007", 2**60]}
MEMBERS = [("left", np.asfortranarray(np.arange(6.0).reshape(2, 3))), ("0", b"chunk zero")]


@pytest.fixture
def saved(tmp_path):
    write_container(tmp_path / "a.model", "model", META, MEMBERS, overwrite=False)
    return tmp_path / "a.model"


def everything(path):
    with Container(path) as box:
        return box.kind, box.meta, box.names, box["left"].tolist(), box.read_bytes("0")


def forge(path, members, **fields):
    manifest = {"version": 1, "kind": "model", "meta": {}}
    manifest["directory"] = zlib.crc32("\n".join(members).encode())
    with zipfile.ZipFile(path, "w") as archive:
        for name, data in members.items():
            archive.writestr(name, data)
        archive.writestr(MANIFEST, json.dumps(manifest | fields), zipfile.ZIP_DEFLATED)
    return path


def test_round_trip_and_numpy_reads_it_too(saved):
    left = [[0, 1, 2], [3, 4, 5]]
    assert everything(saved) == ("model", META, ["left", "0"], left, b"chunk zero")
    with np.load(saved) as plain:
        assert plain["left"].tolist() == left
    assert container_size("model", META, MEMBERS) == saved.stat().st_size
    assert pickle.loads(pickle.dumps(Container(saved)))["left"].tolist() == left


def test_every_flipped_bit_gives_an_error_or_the_same_result(saved):
    data, expected = saved.read_bytes(), everything(saved)
    with saved.open("r+b", buffering=0) as file:
        for bit in range(8 * len(data)):
            flipped = bytearray(data)
            flipped[bit // 8] ^= 1 << bit % 8
            file.seek(0)
            file.write(flipped)
            try:
                found = everything(saved)
            except ValueError as error:
                found = expected if "a.model" in str(error) else error
            assert found == expected


def test_half_a_file(saved):
    saved.write_bytes(saved.read_bytes()[:250])
    with pytest.raises(ValueError, match="cut short"):
        Container(saved)
    with pytest.raises(FileExistsError, match="left as it is"):
        check_replaceable(saved, "model")


def test_a_damaged_member_is_named_and_spares_the_others(saved):
    saved.write_bytes(saved.read_bytes().replace(b"chunk zero", b"chunk hero"))
    assert Container(saved)["left"].shape == (2, 3)
    with pytest.raises(ValueError, match="0 fails its checksum"):
        Container(saved).read_bytes("0")


def test_only_the_drafts_of_one_output_are_discarded(tmp_path):
    with atomic_output(tmp_path / "a", overwrite=False) as draft:
        draft.write_text("a")
        abandoned = atomic_output(tmp_path / "b", overwrite=False)
        abandoned.__enter__().write_text("b")
        discard_drafts(tmp_path / "b")
    assert [path.name for path in tmp_path.iterdir()] == ["a"]


def test_wrong_kind_and_newer_version(saved, tmp_path):
    with pytest.raises(ValueError, match="is a model file, but a gallery"):
        Container(saved, "gallery")
    with pytest.raises(ValueError, match=r"version 3.*Upgrade"):
        Container(forge(tmp_path / "new", {}, version=3))


@pytest.mark.parametrize(("descr", "shape"), [("<f8", (10**12,)), ("|O", (1,))])
def test_array_headers_can_neither_allocate_nor_unpickle(tmp_path, descr, shape):
    header = io.BytesIO()
    fields = {"descr": descr, "fortran_order": False, "shape": shape}
    np.lib.format.write_array_header_1_0(header, fields)
    path = forge(tmp_path / "bad", {"x.npy": header.getvalue() + bytes(8)})
    with pytest.raises(ValueError, match="x is not a valid array"):
        Container(path)["x"]


def test_members_stream_in_and_are_read_from_threads(tmp_path):
    meta = {}

    def members():
        yield from ((str(i), np.full(5000, i)) for i in range(100))
        meta["count"] = np.int64(100)

    write_container(tmp_path / "many", "compressed", meta, members(), overwrite=False)
    with Container(tmp_path / "many") as box, ThreadPoolExecutor(8) as pool:
        assert list(pool.map(lambda name: box[name].mean(), box.names)) == list(range(100))
        assert box.meta == {"count": 100}
