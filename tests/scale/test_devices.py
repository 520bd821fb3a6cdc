"""Arrays of other libraries stay where they are, and give the CPU's results."""

import numpy as np
import pytest
from array_api_compat import array_namespace, device
from numpy.testing import assert_allclose, assert_array_equal
from oracles import assert_same_basis, discriminants, family, images, labels
from sklearn.base import clone

from eigenimage import Eigenfaces, Eigenimage, Recognizer, TwoStage, psnr
from eigenimage.core import principal
from eigenimage.core.arrays import to_host
from eigenimage.core.conversion import as_stack
from eigenimage.core.moments import moments


def torch_on(name):
    torch = pytest.importorskip("torch")
    if name == "cuda" and not torch.cuda.is_available():
        pytest.skip("no CUDA device")
    if name == "mps" and not torch.backends.mps.is_available():
        pytest.skip("no Apple GPU")
    return torch


@pytest.fixture(
    params=[
        *("array-api-strict device1", "array-api-strict no_float64"),
        *("torch cpu", "torch cpu tf32", "torch cuda", "torch cuda tf32", "torch mps", "cupy"),
    ]
)
def place(request):
    """A function that puts a NumPy array in another library."""
    library, *options = request.param.split()
    if library == "array-api-strict":
        xp = pytest.importorskip("array_api_strict")
        yield lambda array: xp.asarray(array, device=xp.Device(options[0]))
    elif library == "cupy":
        yield pytest.importorskip("cupy").asarray
    else:
        torch = torch_on(options[0])
        torch.set_float32_matmul_precision("medium" if "tf32" in options else "highest")
        with torch.autocast(options[0], enabled="tf32" in options):
            yield lambda array: torch.tensor(array, device=options[0])
        torch.set_float32_matmul_precision("highest")


def assert_beside(found, given, expected, atol):
    assert array_namespace(found) is array_namespace(given)
    assert device(found) == device(given)
    assert to_host(found).dtype == expected.dtype
    assert_allclose(to_host(found), expected, atol=atol)


@pytest.mark.parametrize(
    ("dtype", "shape"),
    [("uint8", (24, 20)), ("uint8", (12, 9, 3)), ("uint16", (12, 9)), ("float32", (24, 20))],
)
@pytest.mark.parametrize(
    "model",
    [*family(), *discriminants(), Eigenimage(0.9), TwoStage(0.9), Eigenimage(2, whiten=True)],
    ids=repr,
)
def test_results_agree_and_stay_on_the_device(place, model, dtype, shape):
    stack = images(130, *shape, dtype=dtype)
    given = place(stack)
    found, expected = (clone(model).fit(each, labels(stack)) for each in (given, stack))
    assert_same_basis(found.basis_, expected.basis_, 2e-4)
    assert_allclose(found.reconstruction_error(given), expected.reconstruction_error(stack), 1e-3)
    assert_allclose(found.kept_share_, expected.kept_share_, atol=1e-5)
    features, rebuilt = found.transform(stack), found.reconstruct(stack)
    assert_beside(found.transform(given), given, features, 5e-4)
    assert_beside(found.reconstruct(given), given, rebuilt, 5e-4)
    assert_beside(found.inverse_transform(place(features)), given, rebuilt, 5e-4)
    assert_allclose(psnr(given, place(rebuilt)), psnr(stack, rebuilt))
    assert_array_equal(to_host(given), stack)


def test_8_bit_scatters_are_exact(place):
    stack = np.random.default_rng(0).choice(np.uint8([0, 1, 255]), (3001, 112, 92))
    found, expected = moments(as_stack(place(stack))), moments(as_stack(stack))
    for side, scatter in expected.scatters.items():
        assert_allclose(found.scatters[side], scatter, rtol=0, atol=1e-4)  # a wrong sum is off by 1


def test_batches(place):
    stack, model = images(dtype="uint8"), Eigenimage((4, 3))
    model.partial_fit(place(stack[:7])).partial_fit(place(stack[7:]))
    assert_same_basis(model.basis_, Eigenimage((4, 3)).fit(stack).basis_)


def test_the_iterative_solver(place, monkeypatch):
    monkeypatch.setattr(principal, "EXACT_SIDE", 100)
    stack = images(500, 20, 20, dtype="float32")
    found = Eigenfaces(5).fit(place(stack)).basis_
    assert found.sweeps > 1
    assert_same_basis(found, Eigenfaces(5).fit(stack).basis_, 1e-4)


def test_search(place):
    stack, labels = images(200, dtype="float32"), np.arange(150) % 30
    model = Recognizer(Eigenimage((4, 3)), distance="euclidean")
    expected = clone(model).fit(stack[:150], labels).predict(stack[150:])
    found = model.fit(place(stack[:150]), labels).predict(place(stack[150:]))
    assert_array_equal(to_host(found), expected)


def test_a_pixel_that_is_not_finite_is_named(place):
    stack = images(dtype="float32")
    stack[41, 0, 0] = np.inf
    with pytest.raises(ValueError, match="Image 41"):
        Eigenimage(2).fit(place(stack))


@pytest.mark.parametrize("dtype", ["uint8", ">u2"])
@pytest.mark.parametrize("name", ["cpu", "cuda"])
def test_commands_stream_to_a_device(run, name, dtype, tmp_path, monkeypatch):
    torch_on(name)
    monkeypatch.chdir(tmp_path)
    np.save("stack.npy", images(300, dtype=dtype))
    reports = []
    for prefix, *options in (["host"], ["device", "--device", name]):
        model, options = f"{prefix}.model", [*options, "--json"]
        assert run("fit", "stack.npy", "-o", model, "--components", "4x3", *options).json
        assert run("transform", model, "stack.npy", "-o", f"{prefix}.npy", *options).json
        reports.append(
            run("reconstruct", model, "stack.npy", "-o", f"{prefix}2.npy", *options).json
        )
    assert_allclose(np.load("device.npy"), np.load("host.npy"), atol=1e-3)
    assert_allclose(reports[1]["psnr"], reports[0]["psnr"], atol=1e-3)


def test_an_unknown_device_is_named(run, tmp_path):
    torch_on("cpu")
    np.save(tmp_path / "stack.npy", images())
    outcome = run("fit", tmp_path / "stack.npy", "-o", tmp_path / "model", "--device", "abacus")
    assert (outcome.status, "'abacus'" in outcome.err) == (1, True)


@pytest.mark.parametrize("scale", [1e-25, 1e25])
@pytest.mark.parametrize("model", [Eigenimage((4, 3)), Eigenfaces(5)], ids=repr)
def test_squares_that_leave_float32(place, model, scale):
    stack = (scale * images(60, 24, 20)).astype(np.float32)
    found, expected = clone(model).fit(place(stack)), clone(model).fit(stack.astype(float))
    assert_allclose(found.spectrum_["right"], expected.spectrum_["right"], rtol=1e-4)


@pytest.mark.parametrize("interface", ["overall", "by backend"])
def test_products_are_true_float32_and_the_users_setting_is_kept(interface):
    torch = torch_on("cpu")
    from torch.utils._python_dispatch import TorchDispatchMode

    backend, seen = torch.backends.cuda.matmul, set()

    class Watch(TorchDispatchMode):
        def __torch_dispatch__(self, function, types, args=(), kwargs=None):
            if "mm" in function.__name__:
                seen.add((args[0].dtype, backend.fp32_precision))
            return function(*args, **(kwargs or {}))

    given = torch.tensor(images(60, 24, 20, dtype="float32"))
    try:
        if interface == "overall":
            torch.set_float32_matmul_precision("high")
        else:
            backend.fp32_precision = "tf32"
        with Watch():
            for model in family():
                model.fit(given).reconstruct(given)
            Recognizer(Eigenimage(3)).fit(given, np.arange(60) % 6).predict(given)
        assert seen == {(torch.float32, "ieee")}
        assert backend.fp32_precision == "tf32"
        assert interface != "overall" or torch.get_float32_matmul_precision() == "high"
    finally:
        torch.set_float32_matmul_precision("highest")


def test_bfloat16():
    given = torch_on("cpu").tensor(images()).bfloat16()
    expected = Eigenimage(3).fit(given.double().numpy())
    assert_same_basis(Eigenimage(3).fit(given).basis_, expected.basis_, 1e-5)
