import numpy as np

from isp_sdk.color.spaces import prophoto_to_rgb
from references.color.hue_sat_map import map_hue_and_saturation


def convert(pixels, matrix, table, space, white):
    """(count, 3) camera RGB to linear `space`. `table` is a hue and saturation map, or None."""
    rgb = pixels @ matrix.T
    if table is None:
        return rgb
    prophoto = rgb @ np.linalg.inv(prophoto_to_rgb(space)).T
    return white * map_hue_and_saturation(prophoto / white, table) @ prophoto_to_rgb(space).T
