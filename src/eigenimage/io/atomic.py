"""Outputs that appear whole or not at all, and never at the cost of other files."""

import os
import shutil
import tempfile
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

StrPath = str | os.PathLike[str]
Replaces = Callable[[str], bool]


@contextmanager
def atomic_output(
    path: StrPath,
    *,
    overwrite: bool,
    inputs: Iterable[StrPath] = (),
    replaces: Replaces | None = None,
) -> Iterator[Path]:
    """Yield a temporary path with the same suffix, and rename it to `path` on success.

    To write a folder, pass `replaces`: given the relative name of a file in an existing
    folder, it says whether the new output supersedes it. A folder that holds any other
    file is refused, whatever `overwrite` says.
    """
    check_output(path, overwrite=overwrite, inputs=inputs, replaces=replaces)
    target = Path(os.path.realpath(path))
    try:
        with tempfile.TemporaryDirectory(".partial", _draft_prefix(target), target.parent) as aside:
            draft = Path(aside, "new" + "".join(Path(path).suffixes[-2:]))
            yield draft
            # Another program may have taken the name in the meantime.
            check_output(path, overwrite=overwrite, replaces=replaces)
            _publish(draft, target)
    except OSError as error:
        if error.errno and ".partial" in str(error.filename or ".partial"):
            error.filename = os.fspath(path)  # The user has never heard of the draft.
        raise


def check_output(
    path: StrPath,
    *,
    overwrite: bool,
    inputs: Iterable[StrPath] = (),
    replaces: Replaces | None = None,
) -> None:
    """Raise what `atomic_output` would, so that long work can fail before it starts."""
    target = Path(os.path.realpath(path))
    if not target.parent.is_dir():
        raise FileNotFoundError(f"Cannot write {path}: there is no folder {target.parent}.")
    _refuse_inputs(path, target, inputs)
    if not target.exists():
        return
    if target.is_dir():
        if replaces is None:
            raise IsADirectoryError(f"{path} is a folder. Give the output a file name.")
        if target == Path.cwd():
            raise ValueError(f"{path} is the working folder. Name a new folder for the output.")
        held = [file.relative_to(target).as_posix() for file in _files(target)]
        if not held:
            return
        if unrelated := next((name for name in held if not replaces(name)), None):
            raise FileExistsError(
                f"{path} holds {unrelated}, which is not part of this output. "
                "Choose a new or empty folder."
            )
    elif not target.is_file():
        raise ValueError(f"{path} is a device or a pipe. Give the output a file name.")
    elif replaces is not None:
        raise NotADirectoryError(f"{path} is a file, but this output is a folder.")
    if not overwrite:
        raise FileExistsError(
            f"{path} exists. Choose another name, or pass --force (overwrite=True) to replace it."
        )


def discard_drafts(path: StrPath) -> None:
    """Delete what killed writers of `path` left. The caller must know that none still runs."""
    target = Path(os.path.realpath(path))
    for draft in target.parent.glob(f"{_draft_prefix(target)}*.partial"):
        shutil.rmtree(draft)


def _draft_prefix(target: Path) -> str:
    # The name itself might be too long, or hold wildcards.
    return f".eigenimage-{zlib.crc32(os.fsencode(target.name)):08x}-"


def _refuse_inputs(path: StrPath, target: Path, inputs: Iterable[StrPath]) -> None:
    # Inodes, not names: links and case-blind file systems give one file many names.
    itself = _inode(target)
    around = {_inode(folder) for folder in target.parents}
    for source in inputs:
        inode = _inode(source)
        if inode is None:
            continue
        if inode == itself:
            raise ValueError(f"The output {path} is also an input. Choose another name.")
        if inode in around:
            raise ValueError(f"The output {path} lies in the input {source}. Put it elsewhere.")
        if itself and target.is_dir() and itself in map(_inode, Path(source).resolve().parents):
            raise ValueError(f"The output {path} holds the input {source}. Put it elsewhere.")


def _inode(path: StrPath) -> tuple[int, int] | None:
    try:
        status = Path(path).stat()
    except OSError:
        return None
    return status.st_dev, status.st_ino


def _files(folder: Path) -> Iterator[Path]:
    return (entry for entry in folder.rglob("*") if entry.is_symlink() or not entry.is_dir())


def _publish(draft: Path, target: Path) -> None:
    if draft.is_file():
        _flush(draft)
    if target.exists():
        shutil.copymode(target, draft)  # What was private stays private.
    if target.is_dir():
        _swap_folders(draft, target)
    else:
        draft.replace(target)
    if os.name == "posix":
        _flush(target.parent)


def _swap_folders(draft: Path, target: Path) -> None:
    # A flush a file is slow, so it is spent only where a power cut could cost old data.
    if any(_files(target)):
        for file in _files(draft):
            _flush(file)
    old = draft.with_name("old")
    try:
        target.rename(old)
        draft.rename(target)
    finally:
        if not target.exists():
            old.rename(target)


def _flush(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY if os.name == "posix" else os.O_RDWR)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
