"""Start-up, and the model commands beside a NumPy script that does the same, as whole processes."""

import numpy as np

from eigenimage import Eigenimage

from .harness import Case, command, made_up, scratch, script

LOAD = "import numpy as np; a = np.load({stack!r}).astype(np.float32); "
FIT = (
    "m = a.mean(0); a -= m; c = a.transpose(1, 0, 2).reshape(112, -1); r = a.reshape(-1, 92); "
    "np.savez({out!r}, m, np.linalg.eigh(c @ c.T)[1][:, -18:], np.linalg.eigh(r.T @ r)[1][:, -18:])"
)
PROJECT = (
    "m, l, r = (np.load({model!r})[k].astype(np.float32) for k in ('mean', 'left', 'right')); "
    "c = l.T @ ((a - m) @ r); "
)
TRANSFORM = PROJECT + "np.save({out!r}, c.reshape(len(c), -1))"
RECONSTRUCT = PROJECT + (
    "b = (l @ c @ r.T + m).round().clip(0, 255); np.save({out!r}, b.astype(np.uint8)); "
    "print(np.mean((a - b) ** 2))"
)
COMPONENTS = (
    "l, r = (np.load({model!r})[k].astype(np.float32) for k in ('left', 'right')); "
    "np.save({out!r}, np.einsum('hp,wq->pqhw', l, r))"
)


def cases(size):
    if size == "tiny":
        yield Case(
            "`eigenimage --help`",
            command("--help"),
            {"`import numpy`": script("import numpy")},
            1 / 3,
        )
    images = made_up({"tiny": 1, "usual": 5000, "large": 50_000}[size], 112, 92)
    stack, model, out = (str(scratch(name)) for name in ("stack.npy", "stack.model", "out.npy"))
    np.save(stack, images)
    Eigenimage(18).fit(images).save(model)
    jobs = {
        "fit": (["fit", stack, "--components", "18x18", "-o", scratch("new.model")], FIT),
        "transform": (["transform", model, stack, "-o", out], TRANSFORM),
        "reconstruct": (["reconstruct", model, stack, "-o", out], RECONSTRUCT),
        "components": (["components", model, "-o", out], COMPONENTS),
        "show": (["show", model, stack, "-o", scratch("out.png")], None),
    }
    for name, (arguments, code) in jobs.items():
        start = "import numpy as np; " if name == "components" else LOAD
        peer = code and script((start + code).format(stack=stack, model=model, out=out))
        yield Case(
            f"`eigenimage {name}`, {len(images):,} × 112 × 92",
            command(*arguments, "--force"),
            {"NumPy script": peer} if peer else {},
        )
    yield Case(f"`eigenimage info`, {len(images):,} × 112 × 92", command("info", stack))
