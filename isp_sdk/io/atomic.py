"""Writes a file whole or not at all. Replacing one follows its link and keeps its mode."""

import errno
import os
import secrets
import shutil
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from isp_sdk.core.errors import ConfigError, OutputError

_REMEDIES = {
    errno.ENOSPC: "The disk is full: free some space, or write elsewhere.",
    errno.ELOOP: "Its link leads in a circle: remove it.",
}
_USUAL_REMEDY = "Choose a writable folder with enough free space."


@contextmanager
def writing(path: Path) -> Iterator[None]:
    """Puts an output's name on the errors raised inside, the system's included."""
    try:
        yield
    except OSError as error:
        remedy = _REMEDIES.get(error.errno or 0, _USUAL_REMEDY)
        raise OutputError(
            f"{path}: can't be written ({error.strerror or error}). {remedy}"
        ) from error
    except (ConfigError, OutputError) as error:
        raise type(error)(f"{path}: {error}") from error


def real_path(path: str | os.PathLike[str]) -> Path:
    """Absolute and through links. Unlike `Path.resolve`, it does not raise on a looping link."""
    return Path(os.path.realpath(path))


def destination(path: Path) -> Path:
    """The file that a write to `path` makes or replaces. Refuses one that is not to be replaced."""
    real = real_path(path)
    try:
        mode = real.stat().st_mode
    except FileNotFoundError:
        return real
    if not path.exists():  # such as missing/../a.dng, which looks like a free name to the caller
        raise OutputError(f"it leads through a missing folder to {real}. Correct the name.")
    if not stat.S_ISREG(mode):
        raise OutputError("it exists, and is not a plain file. Name another.")
    # A rename ignores the file's own permissions, and `access` allows root everything.
    if not (mode & 0o222 and os.access(real, os.W_OK)):
        raise OutputError("it is read-only. Make it writable, or name another.")
    return real


@contextmanager
def new_file(path: Path) -> Iterator[BinaryIO]:
    """On the disk by the time it closes."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("xb") as stream:
        yield stream
        stream.flush()
        os.fsync(stream.fileno())


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """A stream whose contents take `path`'s place only once they are complete."""
    with writing(path), _replacing(destination(path)) as stream:
        yield stream


def move_into_place(finished: Path, path: Path) -> None:
    """As `replacing`, for contents that are already in a file of their own."""
    with writing(path):
        real = destination(path)
        real.parent.mkdir(parents=True, exist_ok=True)
        _inherit_access(finished, real)
        try:
            finished.replace(real)
        except OSError as error:
            if error.errno != errno.EXDEV:  # a link may lead to another disk
                raise
            with finished.open("rb") as contents, _replacing(real) as stream:
                shutil.copyfileobj(contents, stream)
            finished.unlink()


@contextmanager
def _replacing(real: Path) -> Iterator[BinaryIO]:
    partial = real.parent / f".isp-{secrets.token_hex(8)}.partial"
    try:
        with new_file(partial) as stream:
            _inherit_access(partial, real)
            yield stream
        partial.replace(real)
    finally:
        with suppress(OSError):
            partial.unlink()


def _inherit_access(new: Path, earlier: Path) -> None:
    """Takes over the owner and the mode, as far as the user and the disk allow."""
    with suppress(OSError):
        status = earlier.stat()
        if hasattr(os, "chown"):
            with suppress(OSError):
                os.chown(new, -1, status.st_gid)
                os.chown(new, status.st_uid, -1)
        new.chmod(stat.S_IMODE(status.st_mode))
