"""Repairs pixels that are known to be bad."""

import numpy as np
from numpy.typing import NDArray

from isp_sdk.cfa import CFA
from isp_sdk.pipeline.stage import Samples
from isp_sdk.simd import kernel

REACH = 8


def repair(samples: Samples, bad: NDArray[np.bool_], cfa: CFA | None) -> None:
    """Replaces each bad pixel, in place, from the good ones of its colour within `REACH`."""
    if bad.any():
        colours = cfa.colours(*bad.shape) if cfa else np.zeros(bad.shape, np.uint8)
        usable = ~(bad | cfa.holes(*bad.shape)) if cfa else ~bad
        _interpolate(
            samples.reshape(*bad.shape, -1), np.argwhere(bad).copy(), usable, colours.copy()
        )


@kernel
def _interpolate(
    samples: Samples, sites: NDArray[np.intp], usable: NDArray[np.bool_], colours: NDArray[np.uint8]
) -> None:
    height, width, planes = samples.shape
    for site in range(len(sites)):
        row, column = sites[site, 0], sites[site, 1]
        for plane in range(planes):
            total = weights = 0.0
            for y in range(max(row - REACH, 0), min(row + REACH + 1, height)):
                for x in range(max(column - REACH, 0), min(column + REACH + 1, width)):
                    if usable[y, x] and colours[y, x] == colours[row, column]:
                        # So steep that the nearest good ring decides.
                        weight = 1 / float((y - row) ** 2 + (x - column) ** 2) ** 4
                        total += weight * samples[y, x, plane]
                        weights += weight
            if weights > 0:
                samples[row, column, plane] = total / weights
