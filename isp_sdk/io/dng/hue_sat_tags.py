"""A DNG's hue and saturation maps, one for each illuminant."""

from collections.abc import Sequence

import numpy as np

from isp_sdk.core.capture import Calibration, HueSatMap, Tag
from isp_sdk.core.errors import InputError, damaged
from isp_sdk.io.tiff_reader import FLOAT, LONG, Directory
from isp_sdk.io.tiff_tags import T
from isp_sdk.io.tiff_writer import field

MAX_ENTRIES = 1 << 20

_DATA_TAGS = (T.ProfileHueSatMapData1, T.ProfileHueSatMapData2, T.ProfileHueSatMapData3)
_SRGB_ENCODING = 1
_LARGEST_SCALE, _LARGEST_SHIFT = 100, 720


def read_hue_sat_map(main: Directory, illuminant: int) -> HueSatMap | None:
    """For the first (0), second or third illuminant."""
    tag, divisions = _DATA_TAGS[illuminant], main.integers(T.ProfileHueSatMapDims, 3, 2)
    if tag not in main or not divisions:
        return None
    hues, saturations, values = (*divisions, 1)[:3]
    values = values or 1
    if hues < 1 or saturations < 2 or values < 1:
        raise damaged(f"its hue and saturation map has {hues}×{saturations}×{values} divisions")
    if hues * saturations * values > MAX_ENTRIES:
        raise InputError(
            f"its hue and saturation map is past the limit of {MAX_ENTRIES:,} entries. "
            "Convert it again with another profile."
        )
    counts = (3 * values * hues * stored for stored in (saturations, saturations - 1))
    table = main.numbers(tag, *counts).reshape(values, hues, -1, 3)
    if (np.abs(table) > [_LARGEST_SHIFT, _LARGEST_SCALE, _LARGEST_SCALE]).any():
        raise damaged(f"its {tag.name} is out of range")
    if table.shape[2] < saturations:  # early profiles leave out the entries for grey
        table = np.concatenate([table[:, :, :1], table], axis=2)
    table[:, :, 0, 2] = 1  # grey has no hue, so its value can't depend on one
    encoding = main.integer(T.ProfileHueSatMapEncoding, 0)
    return HueSatMap(table.astype(np.float32), srgb_values=encoding == _SRGB_ENCODING)


def hue_sat_tags(calibrations: Sequence[Calibration]) -> dict[int, Tag]:
    """The maps share their divisions and their encoding, as those of one file do."""
    tags: dict[int, Tag] = {}
    for tag, calibration in zip(_DATA_TAGS, calibrations, strict=False):
        if hue_sat_map := calibration.hue_sat_map:
            values, hues, saturations, _ = hue_sat_map.table.shape
            tags[tag] = field(FLOAT, hue_sat_map.table)
            tags[T.ProfileHueSatMapDims] = field(LONG, [hues, saturations, values])
            if hue_sat_map.srgb_values:
                tags[T.ProfileHueSatMapEncoding] = field(LONG, _SRGB_ENCODING)
    return tags
