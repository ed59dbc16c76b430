import numpy as np

from isp_sdk.color.tone_curve import CONTRAST
from references.color.transfer import srgb_encode


def standard_tone(pixels, shoulder):
    """(count, 3). The curve takes the largest and smallest colour; the third keeps its place."""
    light = pixels.clip(0, 1)
    share, plain = light**CONTRAST, srgb_encode(light)
    curved = srgb_encode(share / (share + (1 - share) * shoulder))
    place = (plain - plain.min(axis=1)[:, None]) / np.ptp(plain, axis=1).clip(1e-12)[:, None]
    return curved.min(axis=1)[:, None] + place * np.ptp(curved, axis=1)[:, None]
