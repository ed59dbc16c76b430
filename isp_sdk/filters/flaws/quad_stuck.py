"""Repairs stuck pixels before a quad's exposures are merged, which would spread each into a blob.

A sample is stuck if it is far brighter, or far darker, than the four beside it and the four at its
site in the next blocks. No lens draws a point that sharp, and what moved changes those blocks too.

Reference: `tests/references/filters/quads.py`.
"""

import numpy as np
from numpy.typing import NDArray

from isp_sdk.core.cfa import CFA
from isp_sdk.core.quad_exposures import event_sites_in_tile, places_in_quads
from isp_sdk.filters.borders import Floats
from isp_sdk.filters.merging.quad_plan import BLOCK, CLIPPED
from isp_sdk.kernels import simd
from isp_sdk.kernels.simd import LANES, kernel

STUCK_RATIO = 6.0
_WITNESSES = tuple(
    (n * y, n * x) for n in (1, BLOCK) for y, x in ((0, 1), (0, -1), (1, 0), (-1, 0))
)
_UNKNOWN = 1e30


def repair_stuck(mosaic: Floats, cfa: CFA, exposures: NDArray[np.float64], margin: float) -> None:
    """In place, from the two adjacent pixels of the quad. Each pixel is on its own scale.

    `exposures` is a tile of 4×4. A difference within `margin`, on that scale too, may be noise.
    """
    (height, width), places = mosaic.shape, places_in_quads(cfa)
    if height <= 2 * BLOCK or width < 2 * BLOCK + LANES:
        return
    gains = 1 / exposures
    margins = np.where(event_sites_in_tile(cfa), _UNKNOWN, margin * gains)
    lines = np.tile([gains, margins], LANES // BLOCK + 1).astype(np.float32)
    _mark(mosaic, lines[0], lines[1], stuck := np.zeros(mosaic.shape, np.bool_))
    rows, columns = np.divmod(np.flatnonzero(stuck), width)
    below, right = np.divmod(places[rows % BLOCK, columns % BLOCK], 2)
    mates = (rows + 1 - 2 * below, columns), (rows, columns + 1 - 2 * right)
    # The darker of them may be clipped, or an event pixel.
    light = np.maximum(*(mosaic[y, x] * gains[y % BLOCK, x % BLOCK] for y, x in mates))
    mosaic[rows, columns] = (light * exposures[rows % BLOCK, columns % BLOCK]).clip(max=1)


@kernel
def _mark(mosaic: Floats, gains: Floats, margins: Floats, stuck: NDArray[np.bool_]) -> None:
    """`gains` and `margins` are the tile's rows, repeated to a block more than a vector."""
    end = mosaic.shape[1] - BLOCK
    for y in range(BLOCK, len(mosaic) - BLOCK):
        for start in range(BLOCK, end, LANES):
            x = min(start, end - LANES)
            least, most = simd.floats(_UNKNOWN), simd.floats(0)
            for down, across in _WITNESSES:
                other = simd.load(mosaic, (y + down, x + across))
                seen = other * simd.load(gains, ((y + down) % BLOCK, (x + across) % BLOCK))
                least = simd.minimum(least, seen)
                most = simd.maximum(most, simd.if_at_least(other, CLIPPED, _UNKNOWN, seen))
            own, site = simd.load(mosaic, (y, x)), (y % BLOCK, x % BLOCK)
            light = own * simd.load(gains, site)
            raised = simd.maximum(light * STUCK_RATIO, light)  # a dead pixel may lie under black
            darker = simd.if_at_least(own, CLIPPED, 0.0, least - raised)
            excess = simd.maximum(light - most * STUCK_RATIO, darker)
            lanes = simd.at_least_bits(excess - simd.load(margins, site), 0.0)
            if lanes:
                for lane in range(LANES):
                    stuck[y, x + lane] = lanes >> lane & 1
