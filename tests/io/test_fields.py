"""DICOM, NIfTI and STAR, on the test files that ship with their libraries where there are any."""

import shutil
from pathlib import Path

import mrcfile
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from eigenimage import compress, decompress, read_stack, write_stack

pydicom, nibabel, starfile = map(pytest.importorskip, ("pydicom", "nibabel", "starfile"))
DICOM = Path(pydicom.__file__).parent / "data/test_files"
NIFTI = Path(nibabel.__file__).parent / "tests/data"
pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


@pytest.mark.parametrize("path", sorted(DICOM.glob("*.dcm")), ids=lambda path: path.name)
def test_dicom_files_give_what_pydicom_shows_or_the_cause(path):
    try:
        file = pydicom.dcmread(path)
        expected = file.pixel_array
    except Exception:
        with pytest.raises(ValueError, match=path.name):
            read_stack(path)[:]
        return
    if file.PhotometricInterpretation == "PALETTE COLOR":
        expected = pydicom.pixels.apply_color_lut(expected, file)
    elif "RescaleSlope" in file or "DoseGridScaling" in file:
        slope = file.get("RescaleSlope", file.get("DoseGridScaling"))
        expected = expected * float(slope) + float(file.get("RescaleIntercept", 0))
    stack = read_stack(path)
    assert_allclose(stack, expected.reshape(stack.shape), rtol=1e-6)


def test_a_dicom_series_comes_in_time_and_slice_order_with_each_files_rescale(tmp_path):
    file = pydicom.dcmread(DICOM / "CT_small.dcm")
    stored = file.pixel_array
    for name, place in enumerate(np.random.default_rng(0).permutation(12).tolist()):
        time, depth = divmod(place, 4)
        file.ImageOrientationPatient = [0, 1, 0, 0, 0, -1]  # sagittal, with its normal along −x
        file.ImagePositionPatient = [-2.5 * depth, 0, 0]
        file.AcquisitionTime, file.InstanceNumber = f"10150{time}", 99 - name
        file.RescaleSlope = 0.5 + place
        file.save_as(tmp_path / f"IM{name}")
    shutil.copy(DICOM / "dicomdirtests/DICOMDIR", tmp_path)
    stack = read_stack(tmp_path)
    assert_allclose(stack, stored * (0.5 + np.arange(12))[:, None, None] - 1024)
    assert [axis[:3] for axis in stack.metadata.axes] == [("t", 3, None), ("z", 4, 2500)]
    assert_allclose(stack.pixel_size, (661.468, 661.468))


def test_a_dicom_folder_of_several_series():
    with pytest.raises(ValueError, match=r"holds the series .*--key"):
        read_stack(DICOM / "dicomdirtests/98892001")
    assert read_stack(DICOM / "dicomdirtests/98892001", key="5").shape == (5, 16, 16)


@pytest.mark.parametrize(
    "name", ["example4d.nii.gz", "functional.nii", "anatomical.nii", "example_nifti2.nii.gz"]
)
@pytest.mark.parametrize("output", ["out.nii", "out.nii.gz"])
def test_nifti_goes_round(tmp_path, name, output):
    image, stack = nibabel.load(NIFTI / name), read_stack(NIFTI / name)
    assert_array_equal(stack, image.get_fdata().T.reshape(stack.shape))
    assert_allclose(stack.pixel_size, np.multiply(image.header.get_zooms()[1::-1], 1000))
    compress(stack, tmp_path / "a.eig", max_error=0)
    decompress(tmp_path / "a.eig", tmp_path / output)
    back = nibabel.load(tmp_path / output)
    assert_array_equal(back.get_fdata(), image.get_fdata())
    assert_allclose(back.affine, image.affine, atol=1e-5)
    assert_allclose(back.header.get_zooms(), image.header.get_zooms(), rtol=1e-6)


@pytest.mark.parametrize(
    ("name", "options", "part"),
    [
        ("example4d.nii.gz", {"frames": slice(1, 2)}, np.s_[..., 1:2]),
        ("anatomical.nii", {"frames": slice(4, 20, 3)}, np.s_[:, :, 4:20:3]),
    ],
)
def test_some_frames_of_a_nifti_keep_left_and_right(tmp_path, name, options, part):
    write_stack(tmp_path / "out.nii", read_stack(NIFTI / name, **options))
    expected = nibabel.load(NIFTI / name).slicer[part].affine
    assert_allclose(nibabel.load(tmp_path / "out.nii").affine, expected, atol=1e-4)


def test_so_do_joined_and_resized_volumes(tmp_path):
    image = nibabel.load(NIFTI / "anatomical.nii")
    for number in 1, 2:
        nibabel.save(image, tmp_path / f"volume{number}.nii")
    write_stack(tmp_path / "out.nii", read_stack(tmp_path / "volume*.nii", resize=(20, 11)))
    back = nibabel.load(tmp_path / "out.nii")
    assert back.shape == (11, 20, 25, 2)
    for edge in 0, 1:
        corners = ([*(edge * np.array(each.shape[:3]) - 0.5), 1] for each in (image, back))
        assert_allclose(image.affine @ next(corners), back.affine @ next(corners), atol=1e-4)


def test_a_dicom_series_lies_in_a_nifti_where_it_lay_in_the_patient(tmp_path):
    file = pydicom.dcmread(DICOM / "CT_small.dcm")
    file.PixelSpacing = [0.5, 2]
    file.ImageOrientationPatient = [0.6, 0.8, 0, 0, 0, -1]
    for depth in range(3):
        file.ImagePositionPatient = [10 - 4 * depth, 20 + 3 * depth, 30]
        file.save_as(tmp_path / f"{depth}.dcm")
    write_stack(tmp_path / "out.nii", read_stack(tmp_path / "*.dcm"))
    left, back, up = np.add([2, 26, 30], [5 * 2 * 0.6, 5 * 2 * 0.8, -7 * 0.5])
    affine = nibabel.load(tmp_path / "out.nii").affine
    assert_allclose(affine @ [5, 7, 2, 1], [-left, -back, up, 1], atol=1e-4)


def test_a_relion_particle_list(tmp_path):
    pandas = pytest.importorskip("pandas")
    particles = np.random.default_rng(0).normal(size=(2, 5, 8, 8)).astype("f4")
    (tmp_path / "Extract/job7").mkdir(parents=True)
    for name, stack in zip("ab", particles, strict=True):
        mrcfile.write(tmp_path / f"Extract/job7/{name}.mrcs", stack)
    picks = [(1, 4), (0, 0), (0, 1), (1, 0), (0, 3)]
    names = [f"{at + 1:06}@Extract/job7/{'ab'[file]}.mrcs" for file, at in picks]
    tables = {
        "optics": pandas.DataFrame({"rlnOpticsGroup": [1], "rlnImagePixelSize": [1.25]}),
        "particles": pandas.DataFrame({"rlnImageName": names, "rlnClassNumber": [3, 1, 1, 2, 3]}),
    }
    starfile.write(tables, listing := tmp_path / "Extract/particles.star")
    stack = read_stack(listing)
    assert_array_equal(stack, [particles[pick] for pick in picks])
    assert (stack.labels.tolist(), stack.pixel_size) == ([3, 1, 1, 2, 3], (1.25e-4, 1.25e-4))
    with pytest.raises(ValueError, match="input"):
        write_stack(tmp_path / "Extract/job7/b.mrcs", stack, overwrite=True)
    mrcfile.write(tmp_path / "Extract/job7/b.mrcs", particles[1, :3], overwrite=True)
    with pytest.raises(ValueError, match=r"particle 000005 of .*b\.mrcs, which has 3"):
        read_stack(listing)
