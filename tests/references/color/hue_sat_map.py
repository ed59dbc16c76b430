import colorsys

import numpy as np
from scipy.ndimage import map_coordinates

from references.color.transfer import srgb_decode, srgb_encode


def map_hue_and_saturation(pixels, table, srgb_values=False):
    """The DNG specification's steps, on linear ProPhoto RGB."""
    rgb = pixels.reshape(-1, 3)
    hue, saturation, value = np.transpose([colorsys.rgb_to_hsv(*p) for p in rgb.clip(0).tolist()])
    values, hues, saturations, _ = table.shape
    encode = srgb_values and values > 1
    value = srgb_encode(value) if encode else value
    places = [value.clip(max=1) * (values - 1), hue * hues, saturation * (saturations - 1)]
    shift, saturation_scale, value_scale = (
        map_coordinates(table[..., n], places, order=1, mode="grid-wrap") for n in range(3)
    )
    hue, saturation = (hue + shift / 360) % 1, (saturation * saturation_scale).clip(max=1)
    value = srgb_decode(value * value_scale) if encode else value * value_scale
    mapped = [colorsys.hsv_to_rgb(*p) for p in zip(hue, saturation, value, strict=True)]
    return (mapped + rgb.clip(max=0)).reshape(pixels.shape)
