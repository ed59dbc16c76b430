import numpy as np
from scipy import ndimage

from isp_sdk.filters.deblur.path_blur import _FAINT
from isp_sdk.kernels.simd import LANES


def path_blur(picture, shifts):
    """Each block has taps of its own, without the faintest. Beyond the picture lies 0."""
    out, reach = np.zeros_like(picture), int(np.abs(shifts).max()) + 2
    for row, column in np.ndindex(shifts.shape[:2]):
        across, down = (1 - abs(shifts[row, column, ..., None] - np.r_[-reach : reach + 1])).clip(0)
        taps = down.T @ across
        taps[taps < _FAINT * taps[taps > 0].mean()] = 0
        block = np.s_[row * LANES : (row + 1) * LANES, column * LANES : (column + 1) * LANES]
        out[block] = ndimage.correlate(picture, taps / taps.sum(), mode="constant")[block]
    return out
