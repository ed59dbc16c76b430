"""A frame as a DNG: a mosaic, or linear RGB. White balance is left as metadata."""

import struct
from dataclasses import replace
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray

from isp_sdk.color.camera import (
    OTHER_ILLUMINANT,
    CameraColor,
    calibration_of_space,
    fixed_calibration,
    mired_of,
    output_calibrations,
)
from isp_sdk.color.spaces import rgb_to_xyz
from isp_sdk.color.transfer import srgb_decode
from isp_sdk.core.capture import Calibration, Tag
from isp_sdk.core.frame import Domain, Frame
from isp_sdk.core.geometry import Rect
from isp_sdk.core.layers import own_events
from isp_sdk.core.levels import Levels
from isp_sdk.core.metadata import Metadata
from isp_sdk.core.opcodes import encode_list, stated_version
from isp_sdk.io.dng.bad_pixels import bad_pixel_tags
from isp_sdk.io.dng.gain_table import gain_table_tags
from isp_sdk.io.dng.hue_sat_tags import hue_sat_tags
from isp_sdk.io.dng.xmp import encode_properties
from isp_sdk.io.exif import exif_for_output
from isp_sdk.io.tiff_reader import BYTE, DOUBLE, LONG, RATIONAL, SHORT, SRATIONAL, UNDEFINED
from isp_sdk.io.tiff_tags import CALIBRATION_TAGS, CFA_PHOTOMETRIC, LINEAR_RAW_PHOTOMETRIC, T
from isp_sdk.io.tiff_writer import field, text_field, write_tiff
from isp_sdk.sensor.recognise import recognise_pattern

_PEDESTAL, _WHITE = 1024, 65535  # the pedestal keeps noise below black
_ROWS_AT_ONCE = 256
_NEWEST_MINOR_VERSION = 7


def write_dng(stream: BinaryIO, frame: Frame) -> None:
    if frame.metadata.layers.unplaced_events is not None:
        frame = replace(frame, metadata=recognise_pattern(frame))
    codes, metadata, levels = _stored_form(frame)
    # An opcode that was stated for the frame before its crop would now act in the wrong place.
    opcodes = tuple(o for o in metadata.opcodes if o.frame_shape in (None, frame.bounds.shape))
    metadata = replace(metadata, calibrations=_storable_calibrations(metadata), opcodes=opcodes)
    tags = exif_for_output(metadata.exif, metadata.orientation)
    main = {
        **tags.main,
        **_version_tags(metadata, codes),
        T.UniqueCameraModel: text_field(metadata.camera or "Unknown camera"),
        **_pattern_tags(metadata),
        **_xmp_tags(metadata, levels),
        **_level_tags(levels, planes=1 if metadata.cfa else 3),
        **_geometry_tags(metadata, frame.bounds),
        **_color_tags(metadata),
        **gain_table_tags(metadata, frame.bounds.shape),
        **_opcode_tags(metadata),
        **_noise_tags(metadata),
        **bad_pixel_tags(metadata, codes),
    }
    write_tiff(stream, codes, tags._replace(main=main))


def _stored_form(frame: Frame) -> tuple[NDArray[Any], Metadata, Levels]:
    """Raw codes stay as they are wherever DNG can describe them; all else becomes 16-bit linear.

    An HDR capture's shadows would be lost in 16 bits, so it becomes floats.
    """
    metadata, levels = frame.metadata, frame.metadata.levels
    if levels and levels.companding:
        if levels.row_deltas is levels.column_deltas is None and not levels.fixed_pattern:
            return np.asarray(frame.samples, np.uint16), metadata, _in_16_bits(levels)
        metadata = replace(metadata, hdr_stops=max(metadata.hdr_stops, levels.hdr_stops))
    if (
        levels
        and not (metadata.gamma_encoded or levels.fixed_pattern or levels.companding)
        and levels.black.min() >= 0
        and not (levels.white % 1).any()
    ):
        if frame.samples.dtype.kind == "f":
            return frame.samples.astype(np.float32, copy=False), metadata, levels
        if frame.samples.min() >= 0 and max(frame.samples.max(), levels.white.max()) < 2**32:
            wide = (
                max(frame.samples.max(), levels.white.max() if levels.table is None else 0) > _WHITE
            )
            return (
                frame.samples.astype(np.uint32 if wide else np.uint16, copy=False),
                metadata,
                levels,
            )

    if frame.domain in (Domain.LINEAR_RGB, Domain.DISPLAY):
        white = (1.0, 1.0, 1.0)
        finished = frame.domain is Domain.DISPLAY or metadata.output_referred
        space = metadata.space
        metadata = replace(
            metadata,
            calibrations=output_calibrations(space) if finished else (calibration_of_space(space),),
            neutral=white,
            gains=white,
            analog_balance=white,
            output_referred=finished,
            noise=metadata.noise if metadata.noise == (0, 0) else None,  # the matrix changed it
        )
    if metadata.events_filled and metadata.cfa:
        plain = metadata.cfa.without_events()
        metadata = replace(metadata, cfa=plain, layers=own_events(plain))
    is_deep = metadata.hdr_stops > 0 and frame.domain is not Domain.DISPLAY
    codes = np.empty(frame.samples.shape, np.float32 if is_deep else np.uint16)
    gains = np.array(metadata.gains, np.float32)
    for top in range(0, len(codes), _ROWS_AT_ONCE):
        band = Rect(top, 0, min(top + _ROWS_AT_ONCE, len(codes)), frame.bounds.right)
        values = frame.samples[band.slices()]
        values = levels.normalise(values, band) if levels else values
        if metadata.gamma_encoded or frame.domain is Domain.DISPLAY:
            values = srgb_decode(values)
        values = values / (
            gains[metadata.cfa.shifted(top, 0).colours(*band.shape)] if metadata.cfa else gains
        )
        if is_deep:
            codes[band.slices()] = values.clip(max=1)
        else:
            codes[band.slices()] = np.rint(values * (_WHITE - _PEDESTAL) + _PEDESTAL).clip(
                0, _WHITE
            )
    return codes, metadata, Levels.uniform(*(0, 1) if is_deep else (_PEDESTAL, _WHITE))


def _in_16_bits(levels: Levels) -> Levels:
    """A DNG's table holds no more, so the knees go into the XMP as well."""
    assert levels.table is not None
    scale = _WHITE / float(levels.table[-1])
    table = np.rint(levels.table * np.float64(scale)).astype(np.uint16)
    return replace(
        levels, black=levels.black * scale, white=np.rint(levels.white * scale), table=table
    )


def _storable_calibrations(metadata: Metadata) -> tuple[Calibration, ...]:
    """A profile may have more lights than a DNG holds, and few readers know lights without a code.

    So they become the one matrix for this capture's white, where that is known.
    """
    calibrations = metadata.calibrations
    if metadata.sensor and metadata.neutral and any(c.illuminant_xy for c in calibrations):
        neutral = np.array(metadata.neutral)
        camera = CameraColor(calibrations, metadata.analog_balance)
        balanced_to_xyz = rgb_to_xyz("srgb") @ camera.balanced_to_rgb(neutral, "srgb")
        reference = np.diag(neutral / metadata.analog_balance)
        return (fixed_calibration(reference @ np.linalg.inv(balanced_to_xyz)),)
    if len(calibrations) > len(CALIBRATION_TAGS):
        ordered = sorted(calibrations, key=mired_of)
        return ordered[-1], ordered[0], ordered[len(ordered) // 2]
    return calibrations


def _version_tags(metadata: Metadata, codes: NDArray[Any]) -> dict[int, Tag]:
    """The version that describes all that is written, and the oldest that reads it rightly."""
    # For each feature: the x of DNG 1.x, and whether a reader must know it.
    features = [(3, True), (4, codes.dtype.kind == "f"), *map(stated_version, metadata.opcodes)]
    if len(metadata.calibrations) > 2:
        features.append((6, False))
    if any(calibration.illuminant_xy for calibration in metadata.calibrations):
        features.append((6, True))
    if metadata.gain_table:
        features.append((6 if metadata.gain_table.gamma == 1 else 7, False))
    versions = {
        T.DNGVersion: max(minor for minor, _ in features),
        T.DNGBackwardVersion: max(minor for minor, needed in features if needed),
    }
    return {
        code: field(BYTE, [1, min(minor, _NEWEST_MINOR_VERSION), 0, 0])
        for code, minor in versions.items()
    }


def _noise_tags(metadata: Metadata) -> dict[int, Tag]:
    if metadata.noise == (0, 0):
        return {T.NoiseReductionApplied: field(RATIONAL, 1)}
    if (noise := metadata.average_noise) and noise[0] > 0:
        return {T.NoiseProfile: field(DOUBLE, [noise[0], noise[1] ** 2])}
    return {}


def _pattern_tags(metadata: Metadata) -> dict[int, Tag]:
    if metadata.cfa is None:
        return {T.PhotometricInterpretation: field(SHORT, LINEAR_RAW_PHOTOMETRIC)}
    plain = metadata.cfa.without_events()
    tags: dict[int, Tag] = {
        T.PhotometricInterpretation: field(SHORT, CFA_PHOTOMETRIC),
        T.CFARepeatPatternDim: field(SHORT, plain.shape),
        T.CFAPattern: field(BYTE, plain.colours(*plain.shape)),
        T.CFAPlaneColor: field(BYTE, [0, 1, 2]),
        T.CFALayout: field(SHORT, 1),
    }
    return tags


def _xmp_tags(metadata: Metadata, stored: Levels) -> dict[int, Tag]:
    packet = encode_properties(
        Pattern=metadata.layers.origin("events") and metadata.cfa,
        QuadExposures=metadata.levels and metadata.quad_exposures,  # or else they are merged
        Companding=stored.companding,
        HdrStops=round(metadata.hdr_stops, 4),
    )
    return {T.XMP: Tag(BYTE, packet)} if packet else {}


def _level_tags(levels: Levels, planes: int) -> dict[int, Tag]:
    black = np.broadcast_to(levels.black, (*levels.black.shape[:2], planes))
    optional = {
        T.LinearizationTable: (SHORT, levels.table),
        T.BlackLevelDeltaV: (SRATIONAL, levels.row_deltas),
        T.BlackLevelDeltaH: (SRATIONAL, levels.column_deltas),
    }
    return {
        T.BlackLevelRepeatDim: field(SHORT, black.shape[:2]),
        T.BlackLevel: field(RATIONAL, black),
        T.WhiteLevel: field(LONG, np.broadcast_to(levels.white, planes)),
        **{
            code: field(kind, values)
            for code, (kind, values) in optional.items()
            if values is not None
        },
    }


def _geometry_tags(metadata: Metadata, bounds: Rect) -> dict[int, Tag]:
    crop, aspect = metadata.crop or bounds, metadata.pixel_aspect
    return {
        T.DefaultCropOrigin: field(LONG, [crop.left, crop.top]),
        T.DefaultCropSize: field(LONG, crop.shape[::-1]),
        T.DefaultScale: field(RATIONAL, [max(aspect, 1), max(1 / aspect, 1)]),
    }


def _color_tags(metadata: Metadata) -> dict[int, Tag]:
    tags: dict[int, Tag] = {
        T.BaselineExposure: field(SRATIONAL, metadata.baseline_exposure),
        T.AnalogBalance: field(RATIONAL, metadata.analog_balance),
        **hue_sat_tags(metadata.calibrations),
    }
    if metadata.output_referred:
        tags[T.ColorimetricReference] = field(SHORT, 1)
    if metadata.linear_limit < 1:
        tags[T.LinearResponseLimit] = field(RATIONAL, metadata.linear_limit)
    if metadata.neutral:
        tags[T.AsShotNeutral] = field(RATIONAL, metadata.neutral)
    # DNG demands a matrix. This one takes the balanced camera colours as sRGB, as we do.
    calibrations = metadata.calibrations or [calibration_of_space("srgb", metadata.neutral)]
    for calibration, (illuminant, color, forward, camera, data) in zip(
        calibrations, CALIBRATION_TAGS, strict=False
    ):
        # "Other" needs its IlluminantData, and we keep no spectrum. 0 is "unknown".
        lost = calibration.illuminant == OTHER_ILLUMINANT and not calibration.illuminant_xy
        tags[illuminant] = field(SHORT, 0 if lost else calibration.illuminant)
        tags[color] = field(SRATIONAL, calibration.color_matrix)
        tags[camera] = field(SRATIONAL, calibration.camera_calibration)
        if calibration.forward_matrix is not None:
            tags[forward] = field(SRATIONAL, calibration.forward_matrix)
        if calibration.illuminant_xy:
            tags[data] = Tag(
                UNDEFINED, struct.pack("<H", 0) + field(RATIONAL, calibration.illuminant_xy).data
            )
    return tags


def _opcode_tags(metadata: Metadata) -> dict[int, Tag]:
    lists = {
        T.OpcodeList2: encode_list(o.encoded for o in metadata.opcodes if not o.after_demosaic),
        T.OpcodeList3: encode_list(o.encoded for o in metadata.opcodes if o.after_demosaic),
    }
    return {code: Tag(UNDEFINED, data) for code, data in lists.items() if data}
