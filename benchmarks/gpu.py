"""Resident images on a CUDA device, beside whole-array PyTorch. Empty where there is none."""

from importlib.util import find_spec

import numpy as np

from eigenimage import Eigenimage, Recognizer

from .harness import Case, made_up


def cases(size):
    if not find_spec("torch"):
        return
    import torch

    if not torch.cuda.is_available():
        return

    def finished(job):
        def run():
            result = job()
            torch.cuda.synchronize()
            return result

        return run

    def torch_fit(images):
        a = images.float()
        a = a - a.mean(0)
        rows, columns = a.reshape(-1, 92), a.permute(1, 0, 2).reshape(112, -1)
        return torch.linalg.eigh(columns @ columns.T), torch.linalg.eigh(rows.T @ rows)

    def case(job, ours, peer, target=2):
        name = f"{job}, {count:,} × 112 × 92 on {torch.cuda.get_device_name()}"
        return Case(name, finished(ours), {"PyTorch": finished(peer)} if peer else {}, target)

    count = {"tiny": 1000, "usual": 100_000, "large": 1_000_000}[size]
    images = torch.from_numpy(made_up(min(count, 100_000), 112, 92)).cuda()
    images = images.repeat(count // len(images), 1, 1)
    fits = size != "large"  # whole-array float32 copies of a million images need over 80 GB
    model = Eigenimage((18, 18))
    yield case(
        "`Eigenimage.fit`, uint8",
        lambda: model.fit(images),
        fits and (lambda: torch_fit(images)),
        3,
    )

    basis = model.fit(images).basis_
    mean, left, right = (
        torch.tensor(a, dtype=torch.float32, device="cuda")
        for a in (basis.mean, basis.left, basis.right)
    )

    def project():
        return left.T @ ((images.float() - mean) @ right)

    yield case("`transform`, uint8", lambda: model.transform(images), fits and project)
    if fits:
        floats = images.float()
        yield case(
            "`Eigenimage.fit`, float32", lambda: model.fit(floats), lambda: torch_fit(floats)
        )
        yield case(
            "`reconstruct`, uint8",
            lambda: model.reconstruct(images),
            lambda: left @ project() @ right.T + mean,
        )
        people = Recognizer(Eigenimage((18, 18))).fit(images, np.arange(count) % 100)
        gallery, probes = project().flatten(1), images[:1000].flip(2)

        def torch_search():
            return torch.cdist(
                (left.T @ (probes.float() - mean) @ right).flatten(1), gallery
            ).argmin(1)

        yield case(
            "`Recognizer.predict`, 1,000 probes", lambda: people.predict(probes), torch_search
        )
    if find_spec("cupy"):
        import cupy

        shared = cupy.from_dlpack(images)
        yield case("`Eigenimage.fit`, uint8 in CuPy", lambda: model.fit(shared), None)
