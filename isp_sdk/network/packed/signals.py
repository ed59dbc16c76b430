"""The rings of the float side."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from isp_sdk.kernels import simd
from isp_sdk.kernels.lanes import Floats, Words, get, vectors, words
from isp_sdk.kernels.simd import Vector, helper
from isp_sdk.network.architecture import TOKEN, Architecture
from isp_sdk.network.packed.dense import COARSE, FINE, GROUP, SUMS_IN_INT16, codes_for
from isp_sdk.network.packed.wavefront import Rows

CONTRAST, LOG_CONTRAST, DEVIATION, DOUBT, BASE_COLOR, PULL = 0, 1, 2, 3, 6, 9
"""The channels of `Signals.measures`. The last three have one for each colour.

They are the share of its correction that a measured sample takes, the mean of the base picture,
and the trunk's gate on smoothing.
"""


def pass_packing(shape: Architecture) -> int:
    """Under faint noise the errors are so small that int8 with int16 sums would add to them."""
    faint = shape.denoising and not shape.denoising.corrects_measured
    return FINE if faint and SUMS_IN_INT16 else COARSE


class Signals(NamedTuple):
    """The rings, and room to work on a group of columns."""

    packing: int
    detail: Words
    bank: Words
    """The steered filters' responses, and then the probes'."""
    feedback: Words
    measures: Floats
    base: Floats
    correction: Floats
    """Has a margin of one column."""
    first: Floats
    second: Floats
    codes: Words
    places: NDArray[np.intp]

    @staticmethod
    def of(shape: Architecture, rows: Rows) -> "Signals":
        ring, outputs = rows.trunk.shape[:2], shape.unmeasured().size
        responses, packing = shape.filters + shape.probes, pass_packing(shape)
        fed = (TOKEN + 2 * shape.feedback_reach) ** 2 * shape.channels
        widest = max(shape.patch**2 + outputs, responses, shape.feedback)
        return Signals(
            packing=packing,
            detail=codes_for(shape.patch**2, packing, *ring),
            bank=words(*ring, responses // 2),
            feedback=codes_for(shape.feedback, packing, *ring),
            measures=vectors(*ring, PULL + 3),
            base=vectors(*ring, outputs),
            correction=vectors(ring[0], ring[1] + 2, outputs),
            first=vectors(GROUP, widest),
            second=vectors(GROUP, widest),
            codes=codes_for(max(widest, fed), 1, GROUP),
            places=np.zeros(fed, np.intp),
        )


@helper
def busy(rows: Rows, signals: Signals, place: int, column: int, flat_contrast: float) -> Vector:
    """A mask of the tokens that are on the map, and not flat."""
    contrast = get(signals.measures, place, column, CONTRAST)
    return simd.at_least(contrast, flat_contrast) & get(rows.real, rows.margin + column)


@helper
def any_busy(rows: Rows, signals: Signals, place: int, first: int, flat_contrast: float) -> bool:
    if not flat_contrast:
        return True
    found = simd.words(0)
    for column in range(first, first + GROUP):
        found = found | busy(rows, signals, place, column, flat_contrast)
    return bool(simd.any_set(found))
