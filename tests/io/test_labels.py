import numpy as np
import pytest

from eigenimage.io.labels import read_labels

NAMES = ["a/1.png", "a/2.png", "b/Zoë 3.png"]
LABELS = ["007", "7", "Smith, Zoë"]


def labels_of(tmp_path, text, names=NAMES):
    (tmp_path / "labels.csv").write_bytes(text if isinstance(text, bytes) else text.encode())
    return read_labels(tmp_path / "labels.csv", 3, names)


@pytest.mark.parametrize(
    "text",
    [
        "007\n7\nSmith, Zoë",
        "Faces;\n;\nclass;\n007;\n\n7;\nSmith, Zoë;\n",
        '\ufeffLabel\r\n007\r\n 7 \r\n"Smith, Zoë"\r\n\r\n',
        'b/Zoë 3.png,"Smith, Zoë"\na/1.png,007\na/2.png,7\nnot/here.png,x\n',
        "\ufeffFaces;;\r\n;;\r\nWho;File;\r\n007;1.png;\r\n7;2.png;\r\nSmith, Zoë;Zoë 3.png;\r\n",
        "C:\\x\\a\\1.png\t007\nC:\\x\\a\\2.png\t7\nC:\\x\\b\\Zoe\u0308 3.png\tSmith, Zoë\n",
        ',file,age,label\n0,1,30,007\n1,2,40,7\n2,Zoë 3,50,"Smith, Zoë"\n',
    ],
)
def test_as_people_save_them(tmp_path, text):
    assert labels_of(tmp_path, text) == LABELS


@pytest.mark.parametrize("text", ["frame,label\n2,c\n0,a\n1,b", "1,a\n3,c\n2,b"])
def test_images_with_no_names_go_by_number(tmp_path, text):
    assert labels_of(tmp_path, text, names=None) == ["a", "b", "c"]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("a\nb", "2 labels for 3 images"),
        ("label\na\nb", "2 labels for 3 images"),
        ("a\n\nb", "2 labels"),
        ("", "0 labels"),
        ("a/1.png,\na/2.png,\nb/Zoë 3.png,", "not a label beside"),
        ("x,a\ny,b\nz,c", "several columns"),
        ("a/1.png,x\na/2.png,y", "no label for b/Zoë 3.png"),
        ("a/1.png,x\na/2.png,y\na/1.png,z", "line 3"),
        ("x.png,a\ny.png,b\nz.png,c", "such as a/1.png"),
        ("1.png,a,p\n2.png,b,q\nZoë 3.png,c,r", "2 columns that could hold"),
        ("file,label\n1.png,a\n2.png,b\nZoë 3.png,Smith, Zoë", "line 4"),
        ("a\nb\nZoë".encode("cp1252"), "UTF-8"),
        ("a\nb\nc".encode("utf-16"), "UTF-8"),
    ],
)
def test_refusals_give_the_cause(tmp_path, text, cause):
    with pytest.raises(ValueError, match=rf"labels\.csv.*{cause}"):
        labels_of(tmp_path, text)


def test_a_file_name_in_two_folders_is_not_guessed(tmp_path):
    with pytest.raises(ValueError, match=r"no label for a/1\.png"):
        labels_of(tmp_path, "1.png,x\n1.png,y\n2.png,z", ["a/1.png", "b/1.png", "b/2.png"])


def test_npy_labels_keep_their_type(tmp_path):
    np.save(tmp_path / "y.npy", [2**60, -1, 0])
    assert read_labels(tmp_path / "y.npy", 3, None).tolist() == [2**60, -1, 0]
