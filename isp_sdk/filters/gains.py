"""Multiplies each colour by its gain.

Reference: `tests/references/filters/gains.py`.
"""

import numpy as np

from isp_sdk.core.frame import Samples
from isp_sdk.kernels.simd import LANES, kernel, load, minimum, store


@kernel
def multiply_lines(rows: Samples, lines: Samples, top: int, limit: np.float32) -> None:
    """Multiplies `rows` by their gains in place, and clips the result at `limit`.

    `lines` has a whole line of gains for each row of the pattern, and `top` is the pattern's row at
    which `rows` start. Each row is contiguous, though there may be gaps between them.
    """
    whole = rows.shape[1] - rows.shape[1] % LANES
    for y in range(len(rows)):
        gains = lines[(top + y) % len(lines)]
        for x in range(0, whole, LANES):
            store(rows, (y, x), minimum(load(rows, (y, x)) * load(gains, (x,)), limit))
        for x in range(whole, rows.shape[1]):
            rows[y, x] = min(rows[y, x] * gains[x], limit)
