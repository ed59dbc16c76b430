"""Carries a capture's EXIF over to what we write."""

import re
from collections.abc import Callable
from contextlib import suppress
from typing import BinaryIO

from isp_sdk.errors import InputError
from isp_sdk.io.tiff_reader import ASCII, RATIONAL, SHORT, UNDEFINED, Directory, TiffFile
from isp_sdk.io.tiff_tags import T
from isp_sdk.io.tiff_writer import field, text_field
from isp_sdk.metadata import Exif, Tag

_MAIN = {T.ImageDescription, T.Make, T.Model, T.DateTime, T.Artist, T.Copyright}
# TIFF/EP files keep these in the main directory: exposure, aperture, ISO, date and focal length.
_STRAYS = {33434, 33437, 34850, 34855, 36867, 37377, 37378, 37380, 37383, 37385, 37386}
# About the stored picture, not the scene; or full of offsets that moving would break (MakerNote).
_STALE = {37121, 37122, 37500, 40960, 40961, 40962, 40963, 40965, 41730, 42240, 59932, 59933}
_PHOTO = range(33434, 42241)
_BYTES_A_DIRECTORY = 20_000  # the three must fit one JPEG segment
_LAST_EXIF_TYPE = 12
_SEARCHED_BYTES = 1 << 20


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
    stream.seek(0)
    head = stream.read(_SEARCHED_BYTES)

    def directory_after(marker: bytes) -> Directory | None:
        if found := re.search(marker + rb"(?=II[*RU]|MM[\0O])", head):
            with suppress(InputError):
                return TiffFile(stream, found.end()).first
        return None

    main = directory_after(rb"(^|Exif\0\0|CMT1)")
    exif = read_exif(main) if main else Exif()
    if photo := directory_after(b"CMT2"):
        exif = exif._replace(photo=_copy(photo, _describes_the_shot))
    if gps := directory_after(b"CMT4"):
        exif = exif._replace(gps=_copy(gps, lambda code: code < 32))
    return exif


def exif_for_output(exif: Exif, orientation: int = 1) -> Exif:
    main = {
        **exif.main,
        T.Software: text_field("isp-sdk"),
        T.Orientation: field(SHORT, orientation),
        T.XResolution: field(RATIONAL, 300),
        T.YResolution: field(RATIONAL, 300),
        T.ResolutionUnit: field(SHORT, 2),
    }
    return Exif(main, {**exif.photo, T.ExifVersion: Tag(UNDEFINED, b"0232")}, exif.gps)


def exif_text(exif: Exif, code: int) -> str:
    return (
        exif.main[code].data.rstrip(b"\0").decode(errors="replace").strip()
        if code in exif.main
        else ""
    )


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
