"""Carries a capture's EXIF over to what we write."""

import re
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

from isp_sdk.core.capture import Exif, Tag
from isp_sdk.core.errors import InputError
from isp_sdk.io.tiff_reader import (
    ASCII,
    RATIONAL,
    SHORT,
    UNDEFINED,
    Directory,
    TiffFile,
    numbers_in,
)
from isp_sdk.io.tiff_tags import T
from isp_sdk.io.tiff_writer import field, text_field

SOFTWARE = "isp-sdk"
CAPTURE_SOFTWARE = "isp-sdk (undeveloped)"
"""Marks a DNG of raw codes, which may be the only copy of a capture."""

_MAIN = {T.ImageDescription, T.Make, T.Model, T.DateTime, T.Artist, T.Copyright}
# TIFF/EP files keep these in the main directory: exposure, aperture, ISO, date and focal length.
_STRAYS = {33434, 33437, 34850, 34855, 36867, 37377, 37378, 37380, 37383, 37385, 37386}
# About the stored picture, not the scene; or full of offsets that moving would break (MakerNote).
_STALE = {37121, 37122, 37500, 40960, 40961, 40962, 40963, 40965, 41730, 42240, 59932, 59933}
_PHOTO = range(33434, 42241)
_BYTES_A_DIRECTORY = 20_000  # the three must fit one JPEG segment
_LAST_EXIF_TYPE = 12
_SEARCHED_BYTES = 1 << 20
# A TIFF header opens the file, or follows JPEG's, CR3's or PNG's marker.
_MAIN_MARKERS = rb"(^|Exif\0\0|CMT1|eXIf)"
_EXPOSURE_TIME, _F_NUMBER, _SENSITIVITY = 33434, 33437, 34855
_DATE_TIME_ORIGINAL, _SUBSECONDS, _BODY_SERIAL_NUMBER = 36867, 37521, 42033


def read_exif(main: Directory) -> Exif:
    """Damaged EXIF is left out; it is no reason to refuse the picture."""
    photo = _copy(main, _STRAYS.__contains__)
    gps: dict[int, Tag] = {}
    with suppress(InputError):
        photo |= _copy(Directory(main.file, main.integer(T.ExifIFD)), _describes_the_shot)
    with suppress(InputError):
        gps = _copy(Directory(main.file, main.integer(T.GPSIFD)), lambda code: code < 32)
    return Exif(_copy(main, _MAIN.__contains__), photo, gps)


def find_exif(stream: BinaryIO) -> Exif:
    """For a maker's format: a TIFF itself, or with one in a preview (RAF) or in boxes (CR3)."""
    main = find_main_directory(stream)
    exif = read_exif(main) if main else Exif()
    if photo := _directory_after(stream, b"CMT2"):
        exif = exif._replace(photo=_copy(photo, _describes_the_shot))
    if gps := _directory_after(stream, b"CMT4"):
        exif = exif._replace(gps=_copy(gps, lambda code: code < 32))
    return exif


def find_main_directory(stream: BinaryIO) -> Directory | None:
    """The one that names the camera and the software, in a raw file or a finished picture."""
    return _directory_after(stream, _MAIN_MARKERS)


def moment_of(path: Path) -> list[Tag | None] | None:
    """When a file's picture was shot, and by which body. None if its EXIF has no date."""
    with suppress(OSError):
        if path.is_file():
            with path.open("rb") as stream:
                photo = find_exif(stream).photo
            if _DATE_TIME_ORIGINAL in photo:
                return list(map(photo.get, (_DATE_TIME_ORIGINAL, _SUBSECONDS, _BODY_SERIAL_NUMBER)))
    return None


def exposure_time_in(exif: Exif) -> float | None:
    """In seconds."""
    return _number_in(exif, _EXPOSURE_TIME, RATIONAL)


def aperture_in(exif: Exif) -> float | None:
    """The f-number."""
    return _number_in(exif, _F_NUMBER, RATIONAL)


def sensitivity_in(exif: Exif) -> float | None:
    """The ISO setting."""
    return _number_in(exif, _SENSITIVITY, SHORT)


def _number_in(exif: Exif, code: int, kind: int) -> float | None:
    """Cameras that don't know it write 0 or 0/0."""
    tag = exif.photo.get(code)
    return (float(numbers_in(tag)[:1].sum()) or None) if tag and tag.type == kind else None


def marked_as_capture(exif: Exif) -> Exif:
    return exif._replace(main={**exif.main, T.Software: text_field(CAPTURE_SOFTWARE)})


def exif_for_output(exif: Exif, orientation: int = 1) -> Exif:
    main = {
        T.Software: text_field(SOFTWARE),
        **exif.main,
        T.Orientation: field(SHORT, orientation),
        T.XResolution: field(RATIONAL, 300),
        T.YResolution: field(RATIONAL, 300),
        T.ResolutionUnit: field(SHORT, 2),
    }
    return Exif(main, {**exif.photo, T.ExifVersion: Tag(UNDEFINED, b"0232")}, exif.gps)


def exif_text(tag: Tag | None) -> str:
    return tag.data.rstrip(b"\0").decode(errors="replace").strip() if tag else ""


def _directory_after(stream: BinaryIO, marker: bytes) -> Directory | None:
    stream.seek(0)
    if found := re.search(marker + rb"(?=II[*+RU]|MM[\0O])", stream.read(_SEARCHED_BYTES)):
        with suppress(InputError):
            return TiffFile(stream, found.end()).first
    return None


def _describes_the_shot(code: int) -> bool:
    return code in _PHOTO and code not in _STALE and code not in (T.ExifIFD, T.GPSIFD)


def _copy(directory: Directory, wanted: Callable[[int], bool]) -> dict[int, Tag]:
    fields, room = {}, _BYTES_A_DIRECTORY
    for code in filter(wanted, directory):
        if (size := directory.size_of(code) + 14) > room:
            continue
        with suppress(InputError):
            kind, data = directory.tag(code)
            if kind == ASCII:
                data = data.rstrip(b"\0 ") + b"\0"
            if kind <= _LAST_EXIF_TYPE and not (kind == ASCII and data == b"\0"):
                fields[code], room = Tag(kind, data), room - size
    return fields
