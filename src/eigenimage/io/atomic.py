"""Outputs that appear whole or not at all, and never at the cost of other files."""

import os
import shutil
import signal
import tempfile
import threading
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from .paths import StrPath, as_path, real_path

type Replaces = Callable[[str], bool]


@contextmanager
def atomic_output(
    path: StrPath,
    *,
    overwrite: bool,
    inputs: Iterable[StrPath] = (),
    replaces: Replaces | None = None,
    private: bool = False,
) -> Iterator[Path]:
    """Yield a temporary path with the same suffix, and rename it to `path` on success.

    To write a folder, pass `replaces`: given the relative name of a file in an existing
    folder, it says whether the new output supersedes it. A folder that holds any other
    file is refused, whatever `overwrite` says. What is replaced hands on its owner and
    permissions; a new file that is `private` is for its owner alone.
    """
    check_output(path, overwrite=overwrite, inputs=inputs, replaces=replaces)
    target = real_path(path)
    try:
        with (
            _ending_after_cleanup(),
            tempfile.TemporaryDirectory(".partial", _draft_prefix(target), target.parent) as aside,
        ):
            draft = Path(aside, "new" + "".join(Path(path).suffixes[-2:]))
            yield draft
            # Another program may have taken the name in the meantime.
            check_output(path, overwrite=overwrite, replaces=replaces)
            if private:
                draft.chmod(0o600)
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
    target = real_path(path)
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
    target = real_path(path)
    for draft in target.parent.glob(f"{_draft_prefix(target)}*.partial"):
        shutil.rmtree(draft)


def _draft_prefix(target: Path) -> str:
    # The name itself might be too long, or hold wildcards.
    return f".eigenimage-{zlib.crc32(os.fsencode(target.name)):08x}-"


class _Ended(BaseException):
    """A signal that would have ended the process at once."""


@contextmanager
def _ending_after_cleanup() -> Iterator[None]:
    """Let SIGTERM and SIGHUP unwind this block before they end the process, if unhandled."""
    numbers = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name)]
    is_main = threading.current_thread() is threading.main_thread()
    ours = [number for number in numbers if is_main and signal.getsignal(number) == signal.SIG_DFL]
    received: list[int] = []

    def unwind(number: int, frame: object) -> None:
        received.append(number)
        if len(received) == 1:  # a closing terminal sends several
            raise _Ended

    try:
        for number in ours:
            signal.signal(number, unwind)
        yield
    finally:
        for number in ours:
            signal.signal(number, signal.SIG_DFL)
        if received:
            signal.raise_signal(received[0])


def _refuse_inputs(path: StrPath, target: Path, inputs: Iterable[StrPath]) -> None:
    itself = _identity(target)
    around = set(map(_identity, target.parents))
    holders: set[Path] = set()
    for source in map(as_path, inputs):
        identity = _identity(source)
        if identity is None:
            continue
        if identity == itself:
            raise ValueError(f"The output {path} is also an input. Choose another name.")
        if identity in around:
            raise ValueError(f"The output {path} lies in the input {source}. Put it elsewhere.")
        if itself and target.is_dir():
            new = {
                *source.resolve().parents,
                *source.parent.resolve().joinpath("_").parents,
            } - holders
            if itself in map(_identity, new):
                raise ValueError(f"The output {path} holds the input {source}. Put it elsewhere.")
            holders |= new


def _identity(path: Path) -> tuple[int, int] | str | None:
    """The inode, as links and case-blind file systems give one file many names; some have none."""
    try:
        status = path.stat()
    except OSError:
        return None
    return (status.st_dev, status.st_ino) if status.st_ino else str(path.resolve()).casefold()


def _files(folder: Path) -> Iterator[Path]:
    return (entry for entry in folder.rglob("*") if entry.is_symlink() or not entry.is_dir())


def _publish(draft: Path, target: Path) -> None:
    if draft.is_file():
        _flush(draft)
    if target.is_dir():
        _swap_folders(draft, target)
    else:
        if target.exists():
            _hand_on_access(target, draft)
        draft.replace(target)
    with suppress(OSError):  # Windows and some network drives cannot sync a folder
        _flush(target.parent)


def _swap_folders(draft: Path, target: Path) -> None:
    any_file = next(_files(target), None)
    for entry in [*draft.rglob("*"), draft][::-1] if any_file else [draft]:
        # A flush a file is slow, so it is spent only where a power cut could cost old data.
        if entry.is_file():
            _flush(entry)
        old = target / entry.relative_to(draft)
        _hand_on_access(
            old if old.exists() else any_file if any_file and entry.is_file() else target, entry
        )
    old = draft.with_name("old")
    try:
        target.rename(old)
        draft.rename(target)
    finally:
        if not target.exists():
            old.rename(target)


def _hand_on_access(old: Path, new: Path) -> None:
    """What was private stays private, and its owner's."""
    status = old.stat()
    for owner in ((-1, status.st_gid), (status.st_uid, -1)) if os.name == "posix" else ():
        with suppress(OSError):  # only root may give a file away
            os.chown(new, *owner)
    with suppress(PermissionError):  # some drives have no modes
        shutil.copystat(old, new)  # with access lists
        os.utime(new)
        if new.stat().st_gid != status.st_gid:  # the group's rights were meant for another group
            new.chmod(status.st_mode & ~0o070 | status.st_mode << 3 & 0o070)


def _flush(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY if os.name == "posix" else os.O_RDWR)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
