"""Writes a file whole or not at all."""

import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from isp_sdk.errors import ConfigError, OutputError


@contextmanager
def writing(path: Path) -> Iterator[None]:
    """Puts an output's name on the errors raised inside, the system's included."""
    try:
        yield
    except OSError as error:
        raise OutputError(
            f"{path}: can't be written ({error.strerror or error}). "
            "Choose a writable folder with enough free space."
        ) from error
    except (ConfigError, OutputError) as error:
        raise type(error)(f"{path}: {error}") from error


@contextmanager
def new_file(path: Path) -> Iterator[BinaryIO]:
    """On the disk by the time it closes."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("xb") as stream:
        yield stream
        stream.flush()
        os.fsync(stream.fileno())


@contextmanager
def replacing(path: Path, scratch: Path | None = None) -> Iterator[BinaryIO]:
    """A stream whose contents take `path`'s place only once they are complete."""
    partial = (scratch or path.parent) / f".isp-{secrets.token_hex(8)}.partial"
    try:
        with writing(path):
            with new_file(partial) as stream:
                yield stream
            partial.replace(path)
    finally:
        with suppress(OSError):
            partial.unlink()
