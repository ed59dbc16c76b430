"""The nodes of `network.brightness`."""

import numpy as np

from isp_sdk.core.cfa import CFA
from isp_sdk.graph.operators import convolve, log
from isp_sdk.graph.pictures import repeated
from isp_sdk.graph.tensor import Tensor
from isp_sdk.network.brightness import CELL, CELL_WEIGHTS, DARKEST

_DARKEST_IN_FLOAT16 = 2.0**-19  # any darker, and the gain would overflow


def smooth_gain(mosaic: Tensor, cfa: CFA, level: float) -> Tensor:
    """For each pixel of a mosaic that has its foot."""
    graph, (height, width) = mosaic.graph, mosaic.shape[2:]
    spare = (0, -height % CELL), (0, -width % CELL)
    measured, magnitudes = np.pad(~cfa.holes(height, width), spare), abs(mosaic)
    kernel = ~cfa.holes(CELL, CELL)
    if CELL % cfa.shape[0] or CELL % cfa.shape[1]:
        magnitudes, kernel = (
            magnitudes * repeated(1.0 - cfa.holes(*cfa.shape), mosaic),
            kernel | True,
        )
    padding = 0, 0, spare[0][1], spare[1][1]
    sums = convolve(magnitudes, kernel[None, None] / CELL, stride=(CELL, CELL), padding=padding)
    counts = measured.reshape(-1, CELL, sums.shape[3], CELL).sum(axis=(1, 3)) / CELL
    # In a resizable graph every cell is whole, and has the same count.
    counted = sums * 0 + (counts[:1, :1] if graph.resizable else counts)
    weights = np.outer(CELL_WEIGHTS, CELL_WEIGHTS)[None, None] / CELL_WEIGHTS.sum() ** 2
    sums, counted = (
        convolve(each, weights, padding=len(CELL_WEIGHTS) // 2) for each in (sums, counted)
    )
    means = (sums / counted + DARKEST).clip(_DARKEST_IN_FLOAT16)
    logarithms = log((means**2 + level**2) ** 0.5 / means)
    scales, shape = np.array([1.0, 1, CELL, CELL]), (1, 1, *measured.shape)
    spread = graph.node("Resize", [logarithms, np.zeros(0), scales], shape, mode="linear")
    return spread[:, :, :height, :width].map("Exp")
