"""A DNG as a raw frame."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from isp_sdk.core.cfa import CFA, MAX_PERIOD
from isp_sdk.core.companding import Companding
from isp_sdk.core.corrections import Opcode
from isp_sdk.core.errors import ConfigError, InputError, damaged
from isp_sdk.core.frame import Frame
from isp_sdk.core.geometry import Rect
from isp_sdk.core.layers import Layer, own_events
from isp_sdk.core.levels import Levels
from isp_sdk.core.metadata import Metadata
from isp_sdk.core.opcodes import BAD_PIXEL_OPCODES, mark_bad_pixels, read_opcodes
from isp_sdk.io.dng.bad_pixels import private_bad_pixels
from isp_sdk.io.dng.color import with_color
from isp_sdk.io.dng.gain_table import read_gain_table
from isp_sdk.io.dng.storage import read_samples
from isp_sdk.io.dng.xmp import SensorFacts, read_properties
from isp_sdk.io.exif import read_exif
from isp_sdk.io.tiff_reader import Directory, TiffFile
from isp_sdk.io.tiff_tags import CFA_PHOTOMETRIC, LINEAR_RAW_PHOTOMETRIC, T

_NEWEST_VERSION = [1, 7]
_WIDEST_PIXEL = 4


def read_dng(file: TiffFile) -> Frame:
    main, image = file.first, _raw_directory(file)
    if (needed := main.integers(T.DNGBackwardVersion)[:2]) > _NEWEST_VERSION:
        raise InputError(
            f"it needs a reader of DNG {needed[0]}.{needed[-1]}. Save it as DNG 1.7 or older."
        )
    facts, camera = read_properties(main.data(T.XMP)), main.text(T.UniqueCameraModel)
    metadata = Metadata(camera=camera, exif=read_exif(main), hdr_stops=facts.hdr_stops)
    planes: list[int] | None = [0, 1, 2]
    depth = image.integer(T.SamplesPerPixel, 1)
    if image.integer(T.PhotometricInterpretation) == CFA_PHOTOMETRIC:
        metadata, planes = _with_pattern(metadata, facts, image)
    elif depth == 1:
        planes = None
    elif depth != 3:
        raise InputError(f"it has {depth} colours. Only RGB and monochrome sensors are read.")
    metadata = with_color(metadata, main, planes)

    stored = read_samples(image)
    whole = Rect(0, 0, *stored.shape[:2])
    active = Rect(*image.integers(T.ActiveArea, 4) or whole)
    if active.is_empty or active.intersection(whole) != active:
        raise damaged("its ActiveArea lies outside its pixels")
    metadata = _with_opcodes(metadata, main, image, stored, active)
    metadata = _with_geometry(metadata, main, image, active.shape)
    levels = _levels(image, stored, active.shape)
    if facts.companding and levels.table is not None:
        levels = _in_full(levels, facts.companding)
    metadata = replace(metadata, levels=levels)
    metadata = _with_noise(metadata, main, image)
    metadata = replace(metadata, gain_table=read_gain_table(main, image, active.shape))

    codes = stored[active.slices()]
    return Frame.raw(
        codes[..., 0] if metadata.cfa else np.broadcast_to(codes, (*active.shape, 3)), metadata
    )


def _raw_directory(file: TiffFile) -> Directory:
    for directory in file.directories():
        is_raw = directory.integer(T.PhotometricInterpretation, 0) in (
            CFA_PHOTOMETRIC,
            LINEAR_RAW_PHOTOMETRIC,
        )
        if is_raw and directory.integer(T.NewSubFileType, 0) == 0:
            return directory
    raise InputError("it holds no raw image, only previews. Use the camera's original file.")


def _with_pattern(
    metadata: Metadata, facts: SensorFacts, image: Directory
) -> tuple[Metadata, list[int]]:
    """The pattern, which starts at ActiveArea's corner, and the planes of red, green and blue."""
    rows, columns = image.integers(T.CFARepeatPatternDim, 2) or (2, 2)
    if not (0 < rows <= MAX_PERIOD and 0 < columns <= MAX_PERIOD):
        raise InputError(
            f"its pattern is {columns}×{rows}, past the limit of {MAX_PERIOD}. Check the file."
        )
    colors = image.integers(T.CFAPattern, rows * columns)
    plane_colors = image.integers(T.CFAPlaneColor) or [0, 1, 2]
    if not colors or image.integer(T.SamplesPerPixel, 1) != 1:
        raise damaged("it is tagged as a mosaic but does not describe one")
    if (
        set(colors) != {0, 1, 2}
        or sorted(plane_colors) != [0, 1, 2]
        or image.integer(T.CFALayout, 1) != 1
    ):
        raise InputError(
            "its sensor is not a rectangular grid of red, green and blue. "
            "Convert it to a linear (demosaiced) DNG first."
        )
    cfa = CFA.from_arrays(np.reshape(colors, (rows, columns))).reduced()
    metadata = replace(metadata, cfa=cfa)
    if facts.holes is not None:
        try:
            cfa = cfa.with_holes(facts.holes)
            metadata = replace(metadata, cfa=cfa, layers=own_events(cfa))
        except ConfigError as error:
            raise damaged("the event sites in its XMP don't fit its pattern") from error
    layers = metadata.layers.adding("file", Layer(quad_exposures=facts.quad_exposures))
    metadata = replace(metadata, layers=layers, quad_exposures=facts.quad_exposures)
    return metadata, np.argsort(plane_colors).tolist()


def _levels(image: Directory, stored: NDArray[Any], shape: tuple[int, int]) -> Levels:
    planes, floating = stored.shape[2], stored.dtype.kind == "f"
    rows, columns = image.integers(T.BlackLevelRepeatDim, 2) or (1, 1)
    if not (0 < rows <= MAX_PERIOD and 0 < columns <= MAX_PERIOD):
        raise damaged(f"its black level repeats every {columns}×{rows}")
    black = image.numbers(T.BlackLevel, rows * columns * planes, rows * columns, 1)
    black = black.reshape(rows, columns, -1) if black.size > 1 else np.full((1, 1, 1), black.sum())
    table = image.numbers(T.LinearizationTable)
    white = image.numbers(T.WhiteLevel, planes, 1)
    if not white.size:
        white = np.array([1.0 if floating else 2.0 ** image.integer(T.BitsPerSample) - 1])
    row_deltas, column_deltas = (
        image.numbers(T.BlackLevelDeltaV, shape[0]),
        image.numbers(T.BlackLevelDeltaH, shape[1]),
    )
    return Levels(
        black,
        white,
        table.clip(0, 65535).astype(np.uint16) if table.size and not floating else None,
        row_deltas if row_deltas.size else None,
        column_deltas if column_deltas.size else None,
    )


def _in_full(levels: Levels, curve: Companding) -> Levels:
    """From the scale of the 16-bit table that other readers are given."""
    scale = float(curve.table[-1]) / 65535
    levels = replace(
        levels, black=(levels.black * scale).round(3), white=(levels.white * scale).round()
    )
    return levels.with_companding(curve, keep_black=True, keep_white=True)


def _with_noise(metadata: Metadata, main: Directory, image: Directory) -> Metadata:
    """NoiseProfile is the sensor's. NoiseReductionApplied runs from 0 to 1, which is all of it."""
    noise = _noise(image) or _noise(main)
    stating = image if T.NoiseReductionApplied in image else main
    left = 1 - float(stating.numbers(T.NoiseReductionApplied, 1).sum().clip(0, 1))
    if left == 0:
        noise = (0.0, 0.0)
    elif noise:
        noise = noise[0] * left**2, noise[1] * left
    return replace(metadata, noise=noise)


def _noise(directory: Directory) -> tuple[float, float] | None:
    """NoiseProfile is a scale and an offset of the variance, for all planes or for each."""
    values = directory.numbers(T.NoiseProfile)
    if not values.size or values.size % 2:
        return None
    shot, floor = values.reshape(-1, 2).mean(axis=0)
    return (float(shot), max(float(floor), 0) ** 0.5) if 0 < shot <= 1 >= floor else None


def _with_geometry(
    metadata: Metadata, main: Directory, image: Directory, shape: tuple[int, int]
) -> Metadata:
    whole = Rect(0, 0, *shape)
    left, top = image.integers(T.DefaultCropOrigin, 2) or (0, 0)
    width, height = image.integers(T.DefaultCropSize, 2) or shape[::-1]
    crop = Rect(top, left, top + height, left + width).intersection(whole)
    if crop.is_empty:
        crop, metadata = (
            whole,
            metadata.noting("its DefaultCrop lies outside the picture, and is ignored."),
        )
    if (shares := image.numbers(T.DefaultUserCrop, 4)).size:
        # Top, left, bottom and right, as shares of the default crop.
        corners = np.floor(shares.clip(0, 1).reshape(2, 2) * crop.shape + 0.5) + crop[:2]
        chosen = Rect(*corners.astype(int).ravel().tolist())
        if chosen.is_empty:
            metadata = metadata.noting("its DefaultUserCrop holds no pixels, and is ignored.")
        else:
            crop = chosen
    scale = image.numbers(T.DefaultScale, 2)
    aspect = float(scale[0] / scale[1]) if scale.size and scale.min() > 0 else 1.0
    if not 1 / _WIDEST_PIXEL <= aspect <= _WIDEST_PIXEL:
        raise damaged(f"its DefaultScale makes pixels {aspect:g} times as wide as high")
    orientation = main.integer(T.Orientation, 1)
    return replace(
        metadata,
        crop=None if crop == whole else crop,
        pixel_aspect=aspect,
        orientation=orientation if 1 <= orientation <= 8 else 1,
    )


def _with_opcodes(
    metadata: Metadata, main: Directory, image: Directory, stored: NDArray[Any], active: Rect
) -> Metadata:
    """Applies list 1 to the stored codes, in place, and leaves the other two for the stages.

    Bad pixels are only marked: repair needs the true pattern, which may not be the tagged one.
    """
    pending: list[Opcode] = []
    bad = np.zeros(stored.shape[:2], np.bool_)
    for number, code in enumerate((T.OpcodeList1, T.OpcodeList2, T.OpcodeList3), 1):
        region = Rect(0, 0, *stored.shape[:2]) if number == 1 else active
        codes_per_unit = 1 if number == 1 and stored.dtype.kind != "f" else 65535
        for opcode in read_opcodes(image.data(code), number, region.shape, codes_per_unit):
            if opcode.name in (BAD_PIXEL_OPCODES if number == 1 else ("FixBadPixelsList",)):
                mark_bad_pixels(opcode, stored[region.slices()], bad[region.slices()])
                continue
            if not (opcode.correction or (opcode.warp and number > 1)):
                metadata = metadata.noting(f"its opcode {opcode.name} is skipped.")
            if number > 1:
                pending.append(opcode)
            elif opcode.correction:
                _correct_codes(opcode, stored)
    for opcode in read_opcodes(private_bad_pixels(main), 1, active.shape, 1):
        mark_bad_pixels(opcode, stored, bad)
    bad = bad[active.slices()]
    return replace(metadata, opcodes=tuple(pending), defects=bad if bad.any() else None)


def _correct_codes(opcode: Opcode, stored: NDArray[Any]) -> None:
    for top in range(0, len(stored), 256):
        band = stored[top : top + 256]
        values = band.astype(np.float32)
        opcode.apply(values, Rect(top, 0, top + len(band), band.shape[1]), None)
        band[:] = (
            values
            if band.dtype.kind == "f"
            else np.rint(values, dtype=np.float64).clip(0, np.iinfo(band.dtype).max)
        )
