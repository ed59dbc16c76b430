import numpy as np


def sorted_by_pixel(pixels, signed_times, size):
    """Where each pixel's events start, and the events, which keep their order within a pixel."""
    starts = np.cumsum([0, *np.bincount(pixels, minlength=size)])
    return starts, signed_times[np.argsort(pixels, kind="stable")]
