"""Gains that vary over a picture: local tone going in, and an HDR display's boost coming out."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from isp_sdk.core.framing import Placement


@dataclass(frozen=True, eq=False)
class GainTable:
    """A gain for each place and brightness, as in a DNG's ProfileGainTableMap."""

    gains: NDArray[np.float32]
    """(rows, columns, levels)"""
    origin: tuple[float, float]
    """The first node's row and column in the captured frame. Whole numbers are pixel centres."""
    spacing: tuple[float, float]
    """In that frame's pixels."""
    weights: tuple[float, ...]
    """Of red, green, blue, the least and the largest of them. Their sum is the brightness."""
    gamma: float = 1.0
    """A pixel's level is its brightness to this power, times the number of levels."""


class HdrBoost(NamedTuple):
    """How much brighter than the finished picture an HDR display is to show each pixel."""

    stops: NDArray[np.float16]
    placement: Placement
