"""Saturation, contrast and a curve of one's own, on display values."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from isp_sdk.color.spaces import Matrix, rgb_to_xyz
from isp_sdk.core.metadata import ColorSpace

CURVE_ENTRIES = 257
_GREY = 0.556  # where the standard curve shows 18% grey


def saturating(saturation: float, space: ColorSpace) -> Matrix:
    """A matrix that scales each colour's distance from its luma."""
    to_grey = np.tile(rgb_to_xyz(space)[1], (3, 1))
    return np.asarray(saturation * (np.eye(3) - to_grey) + to_grey)


def with_contrast(values: Any, contrast: Any) -> Any:
    """Black, mid grey and white stay, and the slope at grey is `contrast`: arrays or tensors.

    >>> with_contrast(np.array([0, 0.278, 0.556, 1]), 2).round(3).tolist()
    [0.0, 0.185, 0.556, 1.0]
    """
    below, above = (1 - values / _GREY).clip(0, 1), ((values - _GREY) / (1 - _GREY)).clip(0, 1)
    below, above = (part * contrast / (1 + part * (contrast - 1)) for part in (below, above))
    return _GREY * (1 - below) + (1 - _GREY) * above


@lru_cache(maxsize=4)
def curve_through(points: Sequence[tuple[float, float]]) -> NDArray[np.float64]:
    """Evenly spaced entries of a smooth curve that never overshoots its points.

    Unless the points say otherwise, it starts at black and ends at white.

    >>> curve_through(((0.25, 0.2),))[[0, 64, 256]].round(3).tolist()
    [0.0, 0.2, 1.0]
    """
    inputs = np.linspace(0, 1, CURVE_ENTRIES)
    if not points:
        return inputs
    from scipy.interpolate import PchipInterpolator  # slow to import

    known = np.transpose(sorted(({0.0: 0.0, 1.0: 1.0} | dict(points)).items()))
    return np.asarray(PchipInterpolator(*known)(inputs))
