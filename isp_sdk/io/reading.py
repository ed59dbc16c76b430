"""Picks the reader for a file, and puts the caller's word above the file's."""

from collections.abc import Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path

from isp_sdk.color.camera import calibration_of_space
from isp_sdk.core.arguments import check_path, check_type
from isp_sdk.core.buffers.layout import Layout
from isp_sdk.core.buffers.packing import as_grey, is_grey
from isp_sdk.core.cfa import CFA, MONO, parse_events, parse_pattern
from isp_sdk.core.companding import Knees, parse_companding
from isp_sdk.core.errors import ConfigError, InputError, about, damaged
from isp_sdk.core.frame import Frame
from isp_sdk.core.geometry import Rect
from isp_sdk.core.layers import Layer
from isp_sdk.core.metadata import Metadata
from isp_sdk.core.quad_exposures import parse_quad_exposures
from isp_sdk.core.shot import shot_facts
from isp_sdk.core.stated_levels import Numbers, black_tile, white_level
from isp_sdk.io.dump import Stated, layout_hint, read_dump, read_npy
from isp_sdk.io.exif import exposure_time_in
from isp_sdk.io.fits import FITS_SIGNATURE, read_fits
from isp_sdk.io.grey_pictures import (
    PNG_SIGNATURE,
    TIFF_SIGNATURES,
    is_grey_picture,
    read_grey_picture,
)
from isp_sdk.io.kit.frames import read_kit
from isp_sdk.io.kit.recording import recording_at
from isp_sdk.io.mipi import read_mipi
from isp_sdk.io.plugins import plugin_readers, read_with_plugin
from isp_sdk.io.ser import SER_SIGNATURE, read_ser
from isp_sdk.io.tiff_reader import TiffFile
from isp_sdk.io.tiff_tags import T
from isp_sdk.sensor.describing import described
from isp_sdk.sensor.modes import in_mode, likely_size, parse_window
from isp_sdk.sensor.precedence import with_layer
from isp_sdk.sensor.profile import Profile
from isp_sdk.sensor.sensor import Sensor, depth_of, profile_of

_OTHER_MAKERS = (b"IIRO", b"IIRS", b"MMOR", b"IIU\0", b"II\x1a\0", b"FUJIFILM", b"\0MRM", b"FOVb")
_FINISHED = (PNG_SIGNATURE, b"\xff\xd8\xff", b"RIFF", b"GIF8")
_SELF_DESCRIBING = {
    ".3fr", ".arw", ".cr2", ".cr3", ".crw", ".dcr", ".dng", ".erf", ".fff", ".iiq", ".kdc", ".mef",
    ".mos", ".mrw", ".nef", ".nrw", ".orf", ".pef", ".raf", ".rw2", ".rwl", ".sr2", ".srf", ".srw",
    ".x3f", ".fit", ".fits", ".fts", ".ser",
}  # fmt: skip


def raw_suffixes() -> set[str]:
    """The extensions that mark a file in a folder as a capture."""
    return {*_SELF_DESCRIBING, ".bin", ".npy", ".raw", *plugin_readers()}


def read(
    path: str | PathLike[str],
    *,
    cfa: str | CFA | None = None,
    events: str | None = None,
    black: Numbers | None = None,
    white: Numbers | None = None,
    layout: Layout | None = None,
    sensor: Sensor | str | PathLike[str] | None = None,
    exposure_time: float | None = None,
    analogue_gain: float | None = None,
    event_stream: object = None,
    window: str | Sequence[int] | None = None,
    quad_exposures: str | Numbers | None = None,
    companding: Knees | None = None,
    detect: bool = True,
) -> Frame:
    """A DNG, a maker's raw file, FITS, SER, a MIPI 2024 `.bin`, `.npy`, a grey picture or a dump.

    A HybridEVS kit's folder gives the `layout`'s `frame`, with its events.
    `cfa`, `events` (`auto`, `none`, or sites such as `1,1;3,3`), `black` and `white` outrank both
    the file and the pipeline. A `sensor` profile, or its path or name, outranks only the file.
    A dump needs a `layout` and a `cfa`, given or from the profile.
    `black` and `white` are in codes: one number, or one for each colour in rawpy's order.
    `exposure_time` (seconds) and `analogue_gain` are what the sensor used, and `event_stream`
    holds the events that go with the frame, or is their file. `window` is the (x, y, width,
    height) of the profile's full frame that the capture shows; a smaller capture is binned.
    `quad_exposures` are those of a quad's pixels, row by row, such as (16, 4, 4, 1). `companding`
    is (code, linear) knee points; `black` and `white` are then linear values.
    With `detect=False`, cells, exposures, event sites, focus pixels, junk lines and the white level
    are not sought in the samples.

    >>> import tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     _ = Path(folder, "a.raw").write_bytes(bytes(8 * 6))
    ...     layout = Layout(size=(8, 6), format="u8")
    ...     read(Path(folder, "a.raw"), cfa="rggb", layout=layout).bounds.shape
    (6, 8)
    """
    check_path("path", path)
    check_type("layout", layout, Layout | None, "a Layout")
    check_type("detect", detect, bool, "True or False")
    shot = shot_facts(exposure_time, analogue_gain, event_stream)
    pattern, stated_white = parse_pattern(cfa), white_level(white)
    mosaic = pattern if isinstance(pattern, CFA) else None
    sites, curve = parse_events(events), parse_companding(companding)
    modes = Layer(companding=curve, quad_exposures=parse_quad_exposures(quad_exposures))
    sensor = sensor if sensor is None or isinstance(sensor, Sensor) else Sensor.load(sensor)
    profile = profile_of(sensor) if sensor else Profile()
    if (area := parse_window(window)) and not sensor:
        raise ConfigError("--window is a part of a sensor profile's full frame. Give --sensor too.")
    handed = pattern or profile.pattern
    with about(path):
        layout = _layout_of(Path(path), layout or Layout(), profile, area)
        white = profile.white if stated_white is None else stated_white
        if curve := curve or profile.companding:  # the others are linear, and a reader needs a code
            white = curve.top_code
        stated, kit = Stated(Path(path), layout, handed, white), recording_at(Path(path))
        is_kit = kit and (kit.index.exists() or stated.missing_flags)
        frame = read_kit(kit, stated, detect) if kit and is_kit else _read_file(stated)
        if handed == MONO or is_grey(frame.samples):
            frame = _as_monochrome(frame)
        profile = in_mode(profile, area, frame.bounds.shape[::-1])
        own_time = frame.metadata.exposure_time or exposure_time_in(frame.metadata.exif)
        metadata = replace(frame.metadata, source=str(path), exposure_time=own_time)
        metadata = replace(metadata, detect=detect, **shot)
        if handed:
            metadata = replace(metadata, layers=metadata.layers.as_read())
        given = modes._replace(cfa=mosaic, events=sites, white=stated_white)
        metadata = _with_given(metadata, given, black, mosaic or profile.cfa)
        if sensor:
            metadata = described(replace(frame, metadata=metadata), profile, sensor.name)
    return replace(frame, metadata=metadata)


def _layout_of(path: Path, given: Layout, profile: Profile, window: Rect | None) -> Layout:
    if window and not given.size and (given.format or profile.format):
        given = replace(given, size=likely_size(window, profile, given, path.stat().st_size))
    return profile.layout_under(given)


def _as_monochrome(frame: Frame) -> Frame:
    """Also for a file that claims a mosaic, as rpicam-apps' DNGs from mono sensors do."""
    metadata = frame.metadata
    if not (metadata.cfa or is_grey(frame.samples)):
        raise InputError("it holds red, green and blue for each pixel. Leave out --cfa mono.")
    if metadata.cfa and metadata.opcodes:
        metadata = replace(metadata, opcodes=()).noting("its opcodes are for a mosaic: skipped.")
    return Frame.raw(
        as_grey(frame.samples) if metadata.cfa else frame.samples,
        replace(
            metadata,
            cfa=None,
            neutral=(1.0, 1.0, 1.0),
            analog_balance=(1.0, 1.0, 1.0),
            calibrations=(calibration_of_space("srgb"),),
        ),
    )


def _with_given(
    metadata: Metadata, given: Layer, black: Numbers | None, mosaic: CFA | None
) -> Metadata:
    if metadata.levels:
        metadata = replace(metadata, depth=depth_of(metadata.levels.white.max()))
        if black is not None:
            tile, notes = black_tile(black, metadata.cfa and (mosaic or metadata.cfa))
            given = given._replace(black=tile)
            metadata = replace(metadata, notes=(*metadata.notes, *notes))
    return with_layer(metadata, "caller", given)


def _read_file(stated: Stated) -> Frame:
    path, layout = stated.path, stated.layout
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
            return read_npy(stated)
        if head.startswith(FITS_SIGNATURE):
            return read_fits(stated)
        if suffix == ".ser" or (head.startswith(SER_SIGNATURE) and not layout.offset):
            return read_ser(stated)
        if suffix not in _SELF_DESCRIBING:
            # An offset says that the caller skips the header, and so describes a dump.
            if not layout.offset and is_grey_picture(stream, head, suffix):
                return read_grey_picture(stream, stated)
            if (layout.size or layout.format) and not head.startswith(PNG_SIGNATURE):
                return read_dump(stated)
        if suffix == ".bin":
            return read_mipi(path)
        if head.startswith(TIFF_SIGNATURES) and T.DNGVersion in (tiff := TiffFile(stream)).first:
            from isp_sdk.io.dng.reader import read_dng

            return read_dng(tiff)
    if head.startswith(_FINISHED):
        raise InputError(
            "this is a finished picture, not a raw capture. `isp simulate` makes one from it."
        )
    from isp_sdk.io.libraw import read_by_length, read_with_libraw

    if head.startswith(TIFF_SIGNATURES + _OTHER_MAKERS) or head[4:12] == b"ftypcrx ":
        return read_with_libraw(path)
    if frame := read_by_length(path):
        return frame
    if suffix in _SELF_DESCRIBING or suffix == ".npy":
        raise damaged(f"it does not begin as a {suffix} file does")
    raise InputError(
        "not a known raw format. For a headerless dump, give its layout, "
        "such as --size 1920x1080 --format u16 --bits 12 --cfa bggr, or a --sensor that has it."
        + layout_hint(stated)
    )
