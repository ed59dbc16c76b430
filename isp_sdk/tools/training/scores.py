"""Scores over the whole 8-bit RGB picture."""

import math

import cv2
import numpy as np
from numpy.typing import NDArray

_WINDOW = 11


def psnr(picture: NDArray[np.uint8], reference: NDArray[np.uint8]) -> float:
    """Borders included.

    >>> round(psnr(np.zeros((2, 2, 3), np.uint8), np.ones((2, 2, 3), np.uint8)), 2)
    48.13
    """
    squared_error = np.square(picture.astype(np.float64) - reference).mean()
    return 10 * math.log10(255**2 / squared_error) if squared_error else math.inf


def ssim(picture: NDArray[np.uint8], reference: NDArray[np.uint8]) -> float:
    """Wang et al. (2004), averaged over the channels, where the Gaussian window fits."""
    x, y = picture.astype(np.float64), reference.astype(np.float64)
    margin = min(_WINDOW // 2, (min(x.shape[:2]) - 1) // 2)
    inner = slice(margin, -margin or None)
    mean_x, mean_y, squares, product = (
        np.asarray(cv2.GaussianBlur(values, (_WINDOW, _WINDOW), 1.5))[inner, inner]
        for values in (x, y, x * x + y * y, x * y)
    )
    both, separate = mean_x * mean_y, mean_x**2 + mean_y**2
    c1, c2 = (0.01 * 255) ** 2, (0.03 * 255) ** 2
    return float(
        np.mean(
            (2 * both + c1)
            * (2 * (product - both) + c2)
            / ((separate + c1) * (squares - separate + c2))
        )
    )
