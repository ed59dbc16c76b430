"""The float filters of the detail. Their responses are kept as pairs of bfloat16.

Every pass reads them again, and at half the size more of them stay in the cache. In a network
without a bank, each pass fills the same ring with the responses of its own filters.
"""

from isp_sdk.kernels import simd
from isp_sdk.kernels.lanes import Floats, Words, get, put
from isp_sdk.kernels.simd import Vector, helper, kernel
from isp_sdk.network.packed.dense import GROUP, Dense, fetch, group_at, product
from isp_sdk.network.packed.products import over_panel
from isp_sdk.network.packed.signals import Signals, any_busy
from isp_sdk.network.packed.wavefront import Operation, Rows, bound, slot

_UPPER, _HALF_STEP = 0xFFFF0000, 0x8000


class Bank:
    def __init__(self, filters: Floats, packing: int, flat_contrast: float = 0.0) -> None:
        self._layer = Dense.of(filters, packing), flat_contrast

    def operation(self, rows: Rows, signals: Signals) -> Operation:
        return Operation(bound(_fill_bank, *self._layer, rows, signals))


@helper
def response(bank: Words, column: int, output: int) -> Vector:
    pair = get(bank, column, output >> 1)
    return simd.as_floats(pair & _UPPER if output & 1 else pair << 16)


@over_panel
def _put_responses(column: int, output: int, value: Vector, bank: Words) -> None:
    pair, rounded = get(bank, column, output >> 1), simd.as_words(value) + _HALF_STEP
    both = (pair & 0xFFFF) | (rounded & _UPPER) if output & 1 else (pair & _UPPER) | (rounded >> 16)
    put(bank, column, output >> 1, both)


@kernel
def _fill_bank(
    filters: Dense, flat_contrast: float, rows: Rows, signals: Signals, start: int, stop: int
) -> None:
    for y in range(start, stop):
        place = slot(rows, y)
        detail, bank = signals.detail[place], signals.bank[place]
        for first in range(0, rows.columns, GROUP):
            if any_busy(rows, signals, place, first, flat_contrast):
                codes, own = detail[group_at(first)], bank[group_at(first)]
                for panel in range(len(filters.weights)):
                    fetch(bank[group_at(first + GROUP)], panel, filters)
                    _put_responses(panel, product(filters, panel, codes), own)
