"""Multiplies each colour by its gain."""

import numpy as np

from isp_sdk.core.frame import Samples
from isp_sdk.kernels.simd import LANES, kernel, load, minimum, store


@kernel
def multiply_lines(rows: Samples, lines: Samples, top: int, limit: np.float32) -> None:
    """Each of the rows is contiguous, though there may be gaps between them."""
    whole = rows.shape[1] - rows.shape[1] % LANES
    for y in range(len(rows)):
        gains = lines[(top + y) % len(lines)]
        for x in range(0, whole, LANES):
            store(rows, (y, x), minimum(load(rows, (y, x)) * load(gains, (x,)), limit))
        for x in range(whole, rows.shape[1]):
            rows[y, x] = min(rows[y, x] * gains[x], limit)
