"""IEC 61966-2-1's curve. Its straight toe goes on below 0, and its power above 1."""

import numpy as np


def srgb_encode(light):
    return np.where(light < 0.0031308, 12.92 * light, 1.055 * np.abs(light) ** (1 / 2.4) - 0.055)


def srgb_decode(code):
    return np.where(code < 0.04045, code / 12.92, np.abs((code + 0.055) / 1.055) ** 2.4)
