"""Makers' own formats, unpacked by LibRaw."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import rawpy
from numpy.typing import NDArray

from isp_sdk.cfa import CFA, COLOURS
from isp_sdk.color.camera import fixed_calibration
from isp_sdk.color.spaces import rgb_to_xyz
from isp_sdk.errors import InputError
from isp_sdk.frame import Frame
from isp_sdk.geometry import Rect, check_size
from isp_sdk.io.exif import exif_text, find_exif
from isp_sdk.io.tiff_tags import T
from isp_sdk.levels import Levels
from isp_sdk.metadata import Calibration, Metadata

_ORIENTATION_BY_FLIP = (1, 2, 4, 3, 5, 8, 6, 7)
_FEWEST_BLOWN = 64


def read_with_libraw(path: Path) -> Frame:
    try:
        with rawpy.RawPy() as raw:
            raw.open_file(str(path))
            check_size(raw.sizes.raw_height, raw.sizes.raw_width)
            raw.unpack()
            frame = _frame(raw)
    except (rawpy.LibRawError, NotImplementedError) as error:
        cause = error.args[0].decode() if isinstance(error.args[0], bytes) else error
        raise InputError(
            f"LibRaw can't read it ({cause}). If it is a whole raw file, convert it to DNG."
        ) from error
    with path.open("rb") as stream:
        exif = find_exif(stream)
    make, model = exif_text(exif, T.Make), exif_text(exif, T.Model)
    camera = (
        model if model.lower().startswith(make.lower().partition(" ")[0]) else f"{make} {model}"
    )
    return replace(frame, metadata=replace(frame.metadata, exif=exif, camera=camera))


def _frame(raw: Any) -> Frame:
    sizes, codes = raw.sizes, raw.raw_image_visible
    names = raw.color_desc.decode()
    if (
        raw.num_colors != 3
        or not names.startswith(COLOURS)
        or codes.shape[:2] != (sizes.height, sizes.width)
    ):
        raise InputError(
            "its sensor is not a rectangular grid of red, green and blue. "
            "Convert it to a linear (demosaiced) DNG first."
        )
    black_by_channel = np.array(raw.black_level_per_channel, np.float64)
    if codes.ndim == 3:
        cfa, black, codes = None, black_by_channel[None, None, :3], codes[..., :3]
    else:
        channels = np.roll(raw.raw_pattern, (-sizes.top_margin, -sizes.left_margin), axis=(0, 1))
        cfa = CFA.from_arrays(np.array([COLOURS.index(name) for name in names])[channels]).reduced()
        black = black_by_channel[channels][..., None]

    gains = np.array(raw.camera_whitebalance[:3], np.float64)
    top, left = sizes.crop_top_margin - sizes.top_margin, sizes.crop_left_margin - sizes.left_margin
    crop = Rect(top, left, top + sizes.crop_height, left + sizes.crop_width)
    fits = not crop.is_empty and crop.intersection(Rect(0, 0, sizes.height, sizes.width)) == crop
    metadata = Metadata(
        cfa=cfa,
        levels=Levels(black, np.array([_saturation(codes, raw.white_level)], np.float64)),
        calibrations=_calibrations(raw),
        neutral=tuple((gains[1] / gains).tolist()) if gains.min() > 0 else None,
        crop=crop if fits else None,
        orientation=_ORIENTATION_BY_FLIP[sizes.flip & 7],
        pixel_aspect=sizes.pixel_aspect,
    )
    return Frame.raw(codes.copy(), metadata)  # LibRaw frees its own on closing


def _saturation(codes: NDArray[np.uint16], white: int) -> int:
    """Many sensors clip below their nominal white, which would tint blown highlights.

    Samples pile up there: more lie just under the peak than in a wider band below that.
    """
    peak = int(codes.max())
    if not 0.75 * white < peak < white:
        return white
    floor = round(0.99 * peak)
    piled = int(np.count_nonzero(codes >= floor))
    below = int(np.count_nonzero(codes >= 0.97 * peak)) - piled
    return floor if piled >= max(_FEWEST_BLOWN, below) else white


def _calibrations(raw: Any) -> tuple[Calibration, ...]:
    """From LibRaw's table of cameras or, failing that, from the file."""
    xyz_to_camera, balanced_to_srgb = raw.rgb_xyz_matrix[:3], raw.color_matrix[:, :3]
    if np.linalg.matrix_rank(xyz_to_camera) == 3:
        return (fixed_calibration(xyz_to_camera.astype(np.float64)),)
    if np.linalg.matrix_rank(balanced_to_srgb) == 3:
        return (fixed_calibration(np.linalg.inv(rgb_to_xyz("srgb") @ balanced_to_srgb)),)
    return ()
