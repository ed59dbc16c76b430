"""Writes a frame in the format that a file's extension names."""

import struct
from collections.abc import Iterable
from dataclasses import replace
from io import BytesIO
from numbers import Real
from os import PathLike
from pathlib import Path
from typing import Any, BinaryIO, Literal

import numpy as np
from numpy.typing import DTypeLike, NDArray

from isp_sdk.color.icc import icc_profile
from isp_sdk.core.arguments import check_path, check_type, whole_number
from isp_sdk.core.capture import Exif, Tag
from isp_sdk.core.errors import ConfigError, OutputError, suggest
from isp_sdk.core.frame import Domain, Frame
from isp_sdk.core.geometry import upright
from isp_sdk.core.metadata import Metadata
from isp_sdk.io.atomic import replacing
from isp_sdk.io.dng.writer import write_dng
from isp_sdk.io.exif import exif_for_output, marked_as_capture
from isp_sdk.io.jpeg import write_jpeg
from isp_sdk.io.marks import NPY_HEADER_BYTES, Content
from isp_sdk.io.mipi import write_mipi
from isp_sdk.io.originals import identity, refusal
from isp_sdk.io.pixels import picture_pixels
from isp_sdk.io.png import write_png
from isp_sdk.io.strips import Strips
from isp_sdk.io.tiff_reader import LONG, SHORT, UNDEFINED
from isp_sdk.io.tiff_tags import RGB_PHOTOMETRIC, T
from isp_sdk.io.tiff_writer import encode_directories, field, write_tiff
from isp_sdk.io.ultra_hdr import write_ultra_hdr

Depth = Literal[8, 16, "float"]

JPEG_SUFFIXES = ".jpg", ".jpeg"
_DEPTHS: dict[str, tuple[Depth, ...]] = {  # the first is the default
    ".png": (8, 16),
    ".jpg": (8,),
    ".jpeg": (8,),
    ".tif": (16, 8, "float"),
    ".tiff": (16, 8, "float"),
    ".npy": ("float", 8, 16),
    ".dng": (16,),
    ".bin": (16,),
}
_TYPES = {8: np.uint8, 16: np.uint16, "float": np.float32}
_UNCALIBRATED = 0xFFFF


def check_output(path: Path, depth: Depth | None = None, quality: int = 95) -> Depth:
    """The depth that will be written. Lets a wrong name be refused before any work."""
    check_type("depth", depth, Real | str | None, "8, 16 or 'float'")
    suffix = path.suffix.lower()
    if suffix not in _DEPTHS:
        raise ConfigError(
            f"{path}: '{suffix}' is not an extension that we write. {suggest(suffix, _DEPTHS)} "
            "For a folder, end the name with /."
        )
    if depth is not None and depth not in _DEPTHS[suffix]:
        choices = " or ".join(map(str, _DEPTHS[suffix]))
        raise ConfigError(f"{path}: {suffix} has no depth {depth}. Use {choices}, or a .tif.")
    if not 1 <= quality <= 100:
        raise ConfigError(f"{path}: the quality must be between 1 and 100.")
    return depth or _DEPTHS[suffix][0]


def write(
    frame: Frame, path: str | PathLike[str], *, depth: Depth | None = None, quality: int = 95
) -> None:
    """PNG, JPEG, TIFF, `.npy` or DNG. `quality` is JPEG's. A raw frame can go to the last two.

    An earlier file is replaced, unless it is the capture that this picture was developed from.

    >>> import tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     write(Frame.from_array(np.ones((4, 6), np.uint8), "rggb"), Path(folder, "a.npy"))
    ...     np.load(Path(folder, "a.npy")).shape
    (4, 6)
    """
    check_type("frame", frame, Frame, "a Frame or a Picture, and then the path")
    check_path("path", path)
    path, quality = Path(path), whole_number("quality", quality)
    depth = check_output(path, depth, quality)
    onto_source = identity(path) == identity(Path(frame.metadata.source))
    if onto_source and not frame.metadata.levels and (reason := refusal(path, Content.PICTURE)):
        raise OutputError(f"{reason} This picture was developed from it. Name another file.")
    with replacing(path) as stream:
        encode(stream, frame, path.suffix.lower(), depth, quality)


def encode(stream: BinaryIO, frame: Frame, suffix: str, depth: Depth, quality: int) -> None:
    frame = frame._compact() if suffix not in (".dng", ".bin") else frame
    frame, dtype = replace(frame, samples=np.asarray(frame.samples)), _TYPES[depth]
    if suffix == ".dng":
        if frame.metadata.levels:
            exif = marked_as_capture(frame.metadata.exif)
            frame = replace(frame, metadata=replace(frame.metadata, exif=exif))
        write_dng(stream, frame)
    elif suffix == ".bin":
        write_mipi(stream, frame)
    elif suffix == ".npy" and (frame.domain.is_mosaic or frame.metadata.levels):
        samples, developed = frame.samples, not frame.metadata.levels
        _write_npy(stream, samples.shape, samples.dtype, samples, marked=developed)
    elif suffix == ".npy":
        strips = Strips(frame, dtype)
        shape = strips.height, strips.width, 3
        _write_npy(stream, shape, strips.dtype, strips.map(lambda _, pixels: pixels), marked=True)
    elif suffix.startswith(".tif"):
        _write_tiff_picture(stream, _tiff_pixels(frame, dtype), frame)
    elif suffix in JPEG_SUFFIXES and frame.metadata.hdr_boost:
        _write_compressed(plain := BytesIO(), Strips(frame, dtype), frame.metadata, suffix, quality)
        write_ultra_hdr(stream, plain.getvalue(), frame, quality)
    else:
        _write_compressed(stream, Strips(frame, dtype), frame.metadata, suffix, quality)


def _write_npy(
    stream: BinaryIO,
    shape: tuple[int, ...],
    dtype: np.dtype[Any],
    parts: Iterable[NDArray[Any]],
    *,
    marked: bool,
) -> None:
    """Not `numpy.save`, whose error for a full disk does not say so."""
    header = {"descr": dtype.str, "fortran_order": False, "shape": shape}
    if marked:
        text = f"{str(header)[:-1]}, }}".ljust(NPY_HEADER_BYTES - 11) + "\n"
        stream.write(np.lib.format.magic(1, 0) + struct.pack("<H", len(text)) + text.encode())
    else:
        np.lib.format.write_array_header_1_0(stream, header)
    stream.writelines(np.ascontiguousarray(part).data for part in parts)


def _tiff_pixels(frame: Frame, dtype: DTypeLike) -> NDArray[Any]:
    """A finished picture's own 16-bit codes need no copy."""
    held = frame.domain is Domain.DISPLAY and frame.samples.dtype == dtype == np.uint16
    if held and frame.metadata.pixel_aspect == 1:
        return upright(frame.samples, frame.metadata.orientation)
    return picture_pixels(frame, dtype)


def _picture_exif(metadata: Metadata) -> Exif:
    exif = exif_for_output(metadata.exif)
    space = field(SHORT, 1 if metadata.space == "srgb" else _UNCALIBRATED)
    return exif._replace(
        photo={**exif.photo, T.ColorSpace: space, T.FlashpixVersion: Tag(UNDEFINED, b"0100")}
    )


def _write_tiff_picture(stream: BinaryIO, pixels: NDArray[Any], frame: Frame) -> None:
    exif = _picture_exif(frame.metadata)
    linear = pixels.dtype.kind == "f" and frame.domain is not Domain.DISPLAY
    main = {
        **exif.main,
        T.PhotometricInterpretation: field(SHORT, RGB_PHOTOMETRIC),
        T.ICCProfile: Tag(UNDEFINED, icc_profile(frame.metadata.space, linear)),
    }
    write_tiff(stream, pixels, exif._replace(main=main))


def _write_compressed(
    stream: BinaryIO, strips: Strips, metadata: Metadata, suffix: str, quality: int
) -> None:
    exif = _picture_exif(metadata)
    main = {**exif.main, T.YCbCrPositioning: field(SHORT, 1)}
    photo = {
        **exif.photo,
        T.ComponentsConfiguration: Tag(UNDEFINED, bytes([1, 2, 3, 0])),
        T.PixelXDimension: field(LONG, strips.width),
        T.PixelYDimension: field(LONG, strips.height),
    }
    blocks = encode_directories(Exif(main, photo, exif.gps)), icc_profile(metadata.space)
    if suffix == ".png":
        write_png(stream, strips, *blocks)
    else:
        write_jpeg(stream, strips, *blocks, quality)
