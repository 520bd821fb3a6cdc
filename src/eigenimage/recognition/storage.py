"""A gallery as a file. See docs/formats/gallery.md."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import asdict
from typing import Any

from ..core.preparation import Preparation
from ..io.atomic import discard_drafts
from ..io.container import VERSION, Container, Member, check_replaceable, write_container
from ..io.model import basis_members, basis_meta, read_basis
from ..io.paths import StrPath, real_path
from .calibration import Calibration
from .folds import Answers
from .gallery import Gallery
from .refits import Refits
from .spaces import MethodSpace, Placed, Space, TunedSpace
from .tuning import Settings
from .wccn import Wccn

KIND = "gallery"
DESCRIPTORS = ("pixels", "coarse_edges", "fine_edges")
ROLES = ("members", "strangers")


def save_gallery(gallery: Gallery, path: StrPath, inputs: Iterable[StrPath] = ()) -> None:
    """Write the gallery, which is private if new. Only a gallery is ever replaced."""
    space_meta, members = _stored(gallery.space)
    per_image = {"labels": gallery.labels, **gallery.descriptions, **gallery.placed._asdict()}
    members += per_image.items()
    for role, answers in zip(ROLES, gallery.refits.answers if gallery.refits else (), strict=False):
        members += ((f"{role}/{name}", array) for name, array in answers._asdict().items())
    meta = {
        **space_meta,
        "names": gallery.names,
        "image_shape": gallery.image_shape,
        "preparation": asdict(gallery.preparation),
        "false_accept_rate": gallery.false_accept_rate,
        "threshold": gallery.threshold,
        "calibration": gallery.calibration and gallery.calibration._asdict(),
        "refitted": gallery.refits and gallery.refits.fitted,
        "estimator": gallery.estimator,
        "summary": gallery.summary,
    }
    check_replaceable(path, KIND)
    write_container(
        path, KIND, meta, members, overwrite=True, inputs=inputs, private=True, version=VERSION
    )


def load_gallery(path: StrPath) -> Gallery:
    with Container(path, KIND) as box:
        try:
            return _read_gallery(box)
        except (KeyError, TypeError) as error:
            raise ValueError(f"{path} is not a valid gallery: {error!r}.") from error


@contextmanager
def locked(path: StrPath, waiting: Callable[[], None] = lambda: None) -> Iterator[None]:
    """Keep other changes out, from reading a gallery to saving it. Readers need no lock.

    The lock is a file beside the gallery, and the system frees it if its holder dies.
    """
    from filelock import FileLock, Timeout

    target = real_path(path)
    lock = FileLock(target.with_name(f".{target.name}.lock"))
    try:
        held = lock.acquire(timeout=1)
    except Timeout:
        waiting()
        held = lock.acquire()
    with held:
        discard_drafts(path)  # What a killed writer left may hold labels since removed.
        yield


def _stored(space: Space) -> tuple[dict[str, Any], list[Member]]:
    if isinstance(space, MethodSpace):
        meta = {"basis": basis_meta(space.basis), "distance": space.distance}
        return meta, list(basis_members(space.basis, "basis/"))
    if not isinstance(space, TunedSpace):
        raise ValueError("A gallery file cannot hold a method of your own. Pickle the recogniser.")
    centre, matrix, anchor = space.wccn
    return (
        {"tuned": space.settings._asdict(), "anchor": anchor},
        [("mean", space.mean), ("axes", space.axes), ("centre", centre), ("whitening", matrix)],
    )


def _read_space(box: Container) -> Space:
    meta = box.meta
    if "basis" in meta:
        return MethodSpace(read_basis(box, meta["basis"], "basis/"), meta["distance"])
    wccn = Wccn(box["centre"], box["whitening"], float(meta["anchor"]))
    return TunedSpace(Settings(**meta["tuned"]), box["mean"], box["axes"], wccn)


def _read_refits(box: Container) -> Refits | None:
    if box.meta.get("refitted") is None:
        return None
    members, strangers = (Answers(*(box[f"{x}/{name}"] for name in Answers._fields)) for x in ROLES)
    return Refits(int(box.meta["refitted"]), lambda: (members, strangers))


def _read_gallery(box: Container) -> Gallery:
    meta, space = box.meta, _read_space(box)
    labels = box["labels"]
    placed = Placed(box["points"], box["outside"])
    is_tuned = isinstance(space, TunedSpace)
    descriptions = {name: box[name] for name in DESCRIPTORS} if is_tuned else placed._asdict()
    if len(set(map(len, [labels, meta["names"], *placed, *descriptions.values()]))) > 1:
        raise TypeError("its arrays differ in length")
    gallery = Gallery(
        space,
        descriptions,
        labels,
        meta["names"],
        tuple(meta["image_shape"]),
        Preparation(**meta["preparation"]),
        float(meta["false_accept_rate"]),
        dict(meta["estimator"]),
        _read_refits(box),
    )
    # Fills the gallery's cached properties, so that a probe need not wait for them.
    vars(gallery).update(placed=placed)
    if "calibration" in meta:
        vars(gallery).update(calibration=meta["calibration"] and Calibration(**meta["calibration"]))
    return gallery
