import numpy as np
from scipy.ndimage import map_coordinates

from isp_sdk.filters.finishing import local_tone


def local_gains(pixels, curve, bounds, rows, columns):
    """The curve at each pixel's brightness, held between the bounds at its place."""
    places = np.meshgrid(rows, columns, indexing="ij")
    low, high = (map_coordinates(bounds[..., end], places, order=1) for end in (0, 1))
    own, detail = local_tone.brightness(pixels), local_tone.LARGEST_DETAIL
    region = own.clip(low, high).clip(own - detail, own + detail)
    stops = np.interp(region, local_tone.LEVELS, curve)
    stops += local_tone.EMPHASIS * (curve[0] - stops) * (own - region)
    return 2 ** stops.clip(own * local_tone.LEAST_GAIN, own * local_tone.MOST_GAIN)
