"""Picks the reader for a file, and puts the caller's word above the file's."""

from dataclasses import replace
from os import PathLike
from pathlib import Path

from isp_sdk.cfa import CFA, parse_sites
from isp_sdk.errors import InputError, about, damaged
from isp_sdk.frame import Frame
from isp_sdk.io.dump import read_dump, read_npy
from isp_sdk.io.mipi import read_mipi
from isp_sdk.io.plugins import plugin_readers, read_with_plugin
from isp_sdk.io.sensor.profile import Profile
from isp_sdk.io.sensor.sensor import Sensor, depth_of, described, profile_of
from isp_sdk.io.tiff_reader import TiffFile
from isp_sdk.io.tiff_tags import T
from isp_sdk.layout import Layout
from isp_sdk.metadata import Metadata

_TIFF = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
_OTHER_MAKERS = (b"IIRO", b"IIRS", b"MMOR", b"IIU\0", b"II\x1a\0", b"FUJIFILM", b"\0MRM", b"FOVb")
_FINISHED = (b"\x89PNG", b"\xff\xd8\xff", b"RIFF", b"GIF8")
_SELF_DESCRIBING = {
    ".3fr", ".arw", ".cr2", ".cr3", ".crw", ".dcr", ".dng", ".erf", ".fff", ".iiq", ".kdc", ".mef",
    ".mos", ".mrw", ".nef", ".nrw", ".orf", ".pef", ".raf", ".rw2", ".rwl", ".sr2", ".srf", ".srw",
    ".x3f",
}  # fmt: skip


def raw_suffixes() -> set[str]:
    """The extensions that mark a file in a folder as a capture."""
    return {*_SELF_DESCRIBING, ".bin", ".npy", ".raw", *plugin_readers()}


def read(
    path: str | PathLike[str],
    *,
    cfa: str | CFA | None = None,
    events: str | None = None,
    black: float | None = None,
    white: float | None = None,
    layout: Layout | None = None,
    sensor: Sensor | str | PathLike[str] | None = None,
) -> Frame:
    """A DNG, a maker's raw file, a MIPI 2024 `.bin`, an `.npy` array or a headerless dump.

    `cfa`, `events` (`auto`, `none`, or sites such as `1,1;3,3`), `black` and `white` outrank both
    the file and the pipeline. A `sensor` profile, or its path or name, outranks only the file.
    A dump needs a `layout` and a `cfa`, given or from the profile.
    """
    pattern = CFA.parse(cfa) if isinstance(cfa, str) else cfa
    sites = None if events is None or events.strip().lower() == "auto" else parse_sites(events)
    sensor = sensor if sensor is None or isinstance(sensor, Sensor) else Sensor.load(sensor)
    profile = profile_of(sensor) if sensor else Profile()
    with about(path):
        frame = _read_file(
            Path(path),
            profile.layout_under(layout or Layout()),
            pattern or profile.cfa,
            profile.white if white is None else white,
        )
        metadata = _with_levels(replace(frame.metadata, source=str(path)), black, white)
        if sensor:
            metadata = described(replace(frame, metadata=metadata), sensor, pattern)
        if pattern and metadata.cfa:
            metadata = _with_pattern(metadata, pattern)
        if sites is not None:
            metadata = replace(metadata, stated_events=sites)
    return replace(frame, metadata=metadata)


def _with_levels(metadata: Metadata, black: float | None, white: float | None) -> Metadata:
    if metadata.levels is None:
        return metadata
    given = (name for name, level in (("black", black), ("white", white)) if level is not None)
    return replace(
        metadata,
        depth=depth_of(metadata.levels.white.max()),
        levels=metadata.levels.overridden(black, white),
        caller_levels=frozenset(given),
    )


def _with_pattern(metadata: Metadata, pattern: CFA) -> Metadata:
    """A pattern without event sites says nothing about them."""
    if pattern.events:
        return replace(metadata, cfa=pattern, cfa_origin="caller", events_origin="caller")
    if metadata.cfa and metadata.cfa.events:
        pattern = pattern.with_holes(metadata.cfa.holes(*metadata.cfa.shape))
    return replace(metadata, cfa=pattern, cfa_origin="caller")


def _read_file(path: Path, layout: Layout, cfa: CFA | None, white: float | None) -> Frame:
    if path.exists() and not path.is_file():
        raise InputError("not a file. Name the raw files themselves.")
    suffix = path.suffix.lower()
    with path.open("rb") as stream:
        head = stream.read(16)
        if not head:
            raise InputError("the file is empty. Copy or capture it again.")
        if suffix in plugin_readers():
            return read_with_plugin(path)
        if head.startswith(b"\x93NUMPY"):
            return read_npy(path, layout, cfa, white)
        if (layout.size or layout.format) and suffix not in _SELF_DESCRIBING:
            return read_dump(path, layout, cfa, white)
        if suffix == ".bin":
            return read_mipi(path)
        if head.startswith(_TIFF) and T.DNGVersion in (tiff := TiffFile(stream)).first:
            from isp_sdk.io.dng.reader import read_dng

            return read_dng(tiff)
    if head.startswith(_FINISHED):
        raise InputError(
            "this is a finished picture, not a raw capture. `isp simulate` makes one from it."
        )
    # LibRaw takes anything of a known size for some camera's dump, so it only gets what is signed.
    if head.startswith(_TIFF + _OTHER_MAKERS) or head[4:12] == b"ftypcrx ":
        from isp_sdk.io.libraw import read_with_libraw

        return read_with_libraw(path)
    if suffix in _SELF_DESCRIBING or suffix == ".npy":
        raise damaged(f"it does not begin as a {suffix} file does")
    raise InputError(
        "not a known raw format. For a headerless dump, give its layout, "
        "such as --size 1920x1080 --format u16 --bits 12 --cfa bggr, or a --sensor that has it."
    )
