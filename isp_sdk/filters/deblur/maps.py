"""Smoothing, and changing between a picture and a map of half its size."""

from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

CELL = 8
"""The side of the squares of pixels that share a path."""

Floats = NDArray[Any]
"""float32. NumPy's stubs would take its arithmetic with plain numbers for float64."""
Lines = NDArray[np.intp]


def smooth(picture: Floats, sigma: float) -> Floats:
    """A Gaussian blur of `sigma` pixels. A wide one is three box filters, which cost less."""
    if sigma < 4.5:
        return np.asarray(cv2.GaussianBlur(picture, (2 * int(2.5 * sigma + 0.5) + 1,) * 2, sigma))
    for _ in range(3):
        picture = np.asarray(cv2.blur(picture, (2 * round(sigma - 0.5) + 1,) * 2))
    return picture


def local_mean(sums: Floats, sigma: float, prior: float = 1e-6) -> Floats:
    """From H × W × 2 sums of weighted values and of weights. Under `prior` it tends to 0."""
    values, weights = cv2.split(smooth(sums, sigma))
    return np.asarray(values / (weights + np.float32(prior)))


def halved(picture: Floats) -> Floats:
    return np.asarray(cv2.resize(picture, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA))


def doubled(picture: Floats) -> Floats:
    return np.asarray(cv2.resize(picture, None, fx=2, fy=2))


def by_cell(picture: Floats, scale: int = 1) -> Floats:
    """The mean in each cell. The `scale` is 2 for a map."""
    size = picture.shape[1] * scale // CELL, picture.shape[0] * scale // CELL
    return np.asarray(cv2.resize(picture, size, interpolation=cv2.INTER_AREA))


def correlation(one: Floats, other: Floats) -> float:
    return float(np.vdot(one, other) / (np.linalg.norm(one) * np.linalg.norm(other) + 1e-9))
