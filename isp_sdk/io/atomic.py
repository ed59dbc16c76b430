"""Writes a file whole or not at all."""

import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from isp_sdk.errors import ConfigError, OutputError


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """A stream whose contents take `path`'s place only once they are complete."""
    partial = path.with_name(f".isp-{secrets.token_hex(8)}.partial")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with partial.open("xb") as stream:
            yield stream
            stream.flush()
            os.fsync(stream.fileno())
        partial.replace(path)
    except OSError as error:
        raise OutputError(
            f"{path}: can't be written ({error.strerror or error}). "
            "Choose a writable folder with enough free space."
        ) from error
    except (ConfigError, OutputError) as error:
        raise type(error)(f"{path}: {error}") from error
    finally:
        with suppress(OSError):
            partial.unlink()
