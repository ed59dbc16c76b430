"""The one rule on what an output may replace.

An input or another result of the same call: never. A capture or a camera's own picture: only with
`--overwrite`. A batch also keeps other programs' pictures, and adds what its report remembers.
"""

import os
import sqlite3
import sys
from collections.abc import Collection, Iterable
from contextlib import closing, suppress
from enum import Enum
from pathlib import Path
from typing import BinaryIO

import numpy as np

from isp_sdk.core.errors import ConfigError, InputError
from isp_sdk.io import mipi
from isp_sdk.io.atomic import real_path
from isp_sdk.io.exif import CAPTURE_SOFTWARE, SOFTWARE, find_main_directory
from isp_sdk.io.reading import raw_suffixes
from isp_sdk.io.tiff_reader import Directory
from isp_sdk.io.tiff_tags import CFA_PHOTOMETRIC, T

_SIMULATED_CAMERA = "Simulated sensor"


class Content(Enum):
    """What a file holds, as a message calls it."""

    NOTHING = "empty"
    RESULT = "a result of isp-sdk"
    FOREIGN = "another program's file"
    SIMULATION = "a simulated capture"
    CAPTURE = "a capture"
    CAMERA_PICTURE = "a camera's picture"
    UNREADABLE = "a file that can't be read"


ORIGINALS = frozenset(
    {Content.SIMULATION, Content.CAPTURE, Content.CAMERA_PICTURE, Content.UNREADABLE}
)


def refusal(target: Path, kept: Collection[Content] = ORIGINALS) -> str | None:
    """Why `target` stays as it is, or None if it may be replaced."""
    content = content_of(target)
    return f"{target} is {content.value}, and would be replaced." if content in kept else None


def refuse_collisions(
    pairs: Iterable[tuple[Path, Path]], remedy: str, *, any_case: bool = False
) -> None:
    """Takes each input with its output. `remedy` is for two inputs that share one.

    With `any_case`, an input's name in another letter case counts as that input, as on a card.
    The index is a temporary database, so memory does not grow with the number of files.
    """

    def known_as(path: Path) -> str | bytes | None:
        return os.fsencode(os.path.realpath(path).casefold()) if any_case else identity(path)

    with closing(sqlite3.connect("")) as index:
        index.execute("CREATE TABLE plan (name BLOB PRIMARY KEY, source, target, input, output)")
        for source, target in pairs:
            name = os.path.realpath(target)
            key = os.fsencode(name if sys.platform == "linux" else name.casefold())
            for (other,) in index.execute("SELECT source FROM plan WHERE name = ?", (key,)):
                raise ConfigError(
                    f"{os.fsdecode(other)} and {source} would both be written to {target}. {remedy}"
                )
            index.execute(
                "INSERT INTO plan VALUES (?, ?, ?, ?, ?)",
                (key, bytes(source), bytes(target), known_as(source), known_as(target)),
            )
        for lost, by in index.execute(
            "SELECT a.source, b.target FROM plan a JOIN plan b ON a.input = b.output"
        ):
            raise ConfigError(
                f"{os.fsdecode(lost)} would be replaced by the output {os.fsdecode(by)}. "
                "No flag lets a result replace the input: name another with -o."
            )


def identity(path: Path) -> str | None:
    """The same for every name of one file; None if there is no such file."""
    try:
        status = real_path(path).stat()
    except (OSError, ValueError):
        return None
    return f"{status.st_dev}:{status.st_ino}"


def content_of(path: Path) -> Content:
    """Judges the file that `path` leads to, by its contents as well as its name."""
    real = real_path(path)
    try:
        if not os.path.isfile(real) or not real.stat().st_size:  # noqa: PTH113
            return Content.NOTHING
        suffix = real.suffix.lower()
        if suffix == ".bin":
            return _mipi_content(real)
        with real.open("rb") as stream:
            if suffix == ".npy":
                return _array_content(stream)
            with suppress(InputError):
                if (main := find_main_directory(stream)) and (content := _tagged_content(main)):
                    return content
    except OSError:
        return Content.UNREADABLE
    return Content.CAPTURE if suffix in raw_suffixes() else Content.FOREIGN


def _tagged_content(main: Directory) -> Content | None:
    software = main.text(T.Software)
    if software not in (SOFTWARE, CAPTURE_SOFTWARE):
        if T.DNGVersion in main:
            return Content.CAPTURE
        return Content.CAMERA_PICTURE if T.Make in main or T.Model in main else None
    # Release 0.1 did not mark its captures, but scaled every developed mosaic to 16 bits.
    if software == CAPTURE_SOFTWARE or (
        main.integer(T.PhotometricInterpretation, 0) == CFA_PHOTOMETRIC
        and main.integer(T.WhiteLevel, 0) < 0xFFFF
    ):
        simulated = main.text(T.UniqueCameraModel) == _SIMULATED_CAMERA
        return Content.SIMULATION if simulated else Content.CAPTURE
    return Content.RESULT


def _array_content(stream: BinaryIO) -> Content:
    """An `.npy` names no author. Our results are RGB pictures, or mosaics in float32."""
    try:
        np.lib.format.read_magic(stream)
        shape, _, dtype = np.lib.format.read_array_header_1_0(stream)
    except ValueError:
        return Content.CAPTURE
    developed = shape[2:] == (3,) or (len(shape) == 2 and dtype == np.float32)
    return Content.RESULT if developed else Content.CAPTURE


def _mipi_content(path: Path) -> Content:
    """A `.bin` names no author. A simulated one holds only the codes of an 8-bit photo."""
    try:
        codes = mipi.read_mipi(path).samples
    except InputError:
        return Content.CAPTURE
    simulated = np.isin(codes, np.rint(np.linspace(0, mipi.WHITE, 256)).astype(np.uint16)).all()
    return Content.SIMULATION if simulated else Content.CAPTURE
