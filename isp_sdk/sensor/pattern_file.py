"""A profile's fixed pattern. It is too large for YAML, and lies in an .npz beside the profile."""

import hashlib
import io
import os
import zipfile
import zlib
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from isp_sdk.core.errors import ConfigError
from isp_sdk.core.fixed_pattern import FixedPattern

VERSION = 1
_HEADER_BYTES = 4096


@dataclass(frozen=True, eq=False)
class PatternFile:
    name: str
    """As the profile has it, counted from `folder`."""
    folder: Path = Path()
    size: tuple[int, int] = (0, 0)
    """The profile's width and height."""
    in_mode: Callable[[NDArray[np.float32]], NDArray[np.float32]] | None = None
    """Cuts and bins the full frame's maps."""

    def counted_from(self, folder: Path) -> "PatternFile":
        return replace(self, name=os.path.relpath(self.folder / self.name, folder), folder=folder)

    @cached_property
    def pattern(self) -> FixedPattern:
        path = self.folder / self.name
        try:
            pattern = _read(path, self.size)
        except (OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile, zlib.error) as error:
            raise ConfigError(
                f"{path}: the profile's fixed_pattern can't be read "
                f"({getattr(error, 'strerror', None) or error}). Copy it along with the profile, "
                "or run `isp calibrate dark` again."
            ) from error
        return replace(pattern, maps=self.in_mode(pattern.maps)) if self.in_mode else pattern


def stored(pattern: FixedPattern, stem: str) -> tuple[str, bytes]:
    """A name and the contents. The name follows from them, so no profile's pattern is replaced."""
    maps, seconds = pattern.maps.astype("<f2"), np.array(pattern.seconds, "<f8")
    np.savez_compressed(contents := io.BytesIO(), version=VERSION, maps=maps, seconds=seconds)
    digest = hashlib.sha256(maps.tobytes() + seconds.tobytes()).hexdigest()
    return f"{stem}-pattern-{digest[:12]}.npz", contents.getvalue()


def _read(path: Path, size: tuple[int, int]) -> FixedPattern:
    width, height = size
    with zipfile.ZipFile(path) as archive:
        if sum(part.file_size for part in archive.infolist()) > 8 * width * height + _HEADER_BYTES:
            raise ValueError(f"it is too large for {width}x{height}")
        version, maps, seconds = (
            np.lib.format.read_array(archive.open(f"{key}.npy"))
            for key in ("version", "maps", "seconds")
        )
    if version.tolist() != VERSION:
        raise ConfigError(f"{path}: it is of version {version}, not {VERSION}. Upgrade isp-sdk.")
    if maps.shape not in ((1, height, width), (2, height, width)):
        raise ValueError(f"its maps have the shape {maps.shape}, and the profile {width}x{height}")
    if not (np.abs(maps := maps.astype(np.float32)) <= 1).all():
        raise ValueError("its maps must lie between −1 and 1")
    timed = seconds.shape == maps.shape[:1] and (np.diff(seconds, prepend=0) > 0).all()
    if not timed and (seconds.size or len(maps) > 1):
        raise ValueError("its exposure times must rise, one for each map")
    return FixedPattern(maps, tuple(seconds.tolist()))
