"""Takes in the average of several frames, which holds colours that this one never measured.

What it adds to the base picture goes into the bank, and starts the correction. That fades out as
the frames come down to one.

Reference: `tests/references/network/packed/engine.py`.
"""

from typing import NamedTuple

import numpy as np

from isp_sdk.filters.borders import Extended
from isp_sdk.filters.lines import Lines, read_lines
from isp_sdk.kernels import simd
from isp_sdk.kernels.lanes import Floats, get, put, vectors
from isp_sdk.kernels.simd import kernel
from isp_sdk.network.architecture import TOKEN, TRUNK_WIDTH
from isp_sdk.network.packed.bank import add_responses
from isp_sdk.network.packed.binary import Weights
from isp_sdk.network.packed.dense import (
    FINE,
    GROUP,
    Dense,
    fetch,
    group_at,
    multiply,
    product,
    quantise,
    rescale,
)
from isp_sdk.network.packed.signals import CONTRAST, Signals
from isp_sdk.network.packed.wavefront import Operation, Rows, bound, slot

_LINE = 3 * TOKEN  # the values in one line of a token


class Merging(NamedTuple):
    respond: Dense
    start: Dense
    context: Floats
    unit: float
    """The size of a correction of 1."""

    @staticmethod
    def of(weights: Weights) -> "Merging":
        return Merging(
            Dense.of(weights["merging.respond.weight"], FINE),
            Dense.of(weights["merging.start.weight"], FINE),
            weights["merging.context"],
            float(weights["deviation"][0]),
        )

    def operation(
        self, pixels: Extended, frames: Floats, rows: Rows, signals: Signals
    ) -> Operation:
        lines = Lines.of(pixels, rows.columns * _LINE, 0, TOKEN, encode=True)
        given = pixels.samples, lines, frames, vectors(TOKEN * _LINE)
        return Operation(bound(_take_in, self, *given, rows, signals))


@kernel
def _take_in(
    layer: Merging,
    pixels: Floats,
    lines: Lines,
    frames: Floats,
    news: Floats,
    rows: Rows,
    signals: Signals,
    start: int,
    stop: int,
) -> None:
    codes = signals.codes
    for y in range(start, stop):
        place = slot(rows, y)
        read_lines(pixels, lines, y * TOKEN, (y + 1) * TOKEN)
        for first in range(0, rows.columns, GROUP):
            for each in range(GROUP):
                column = first + each
                count, base = get(frames, y, column, 0), signals.base[place, column]
                share, logarithm = 1.0 - 1.0 / count, simd.log(count)
                for line in range(TOKEN):
                    for value in range(_LINE):
                        merged = get(lines.ring, line, column * _LINE + value)
                        put(news, line * _LINE + value, merged - get(base, line * _LINE + value))
                quantise(news, layer.start.packing, codes[each])
                on_map = get(rows.real, rows.margin + column)
                rescale(codes[each], simd.choose(on_map, share * (1 / layer.unit), 0.0))
                trunk = rows.trunk[place, column]
                for channel in range(TRUNK_WIDTH):
                    weights = layer.context[np.uintp(channel)]
                    told = simd.multiply_add(share, weights[0], logarithm * weights[1])
                    put(trunk, channel, get(trunk, channel) + told)
            correction, following = signals.correction[place], group_at(first + GROUP)
            multiply(
                layer.start, codes, correction[group_at(first + 1)], signals.base[place, following]
            )
            for each in range(GROUP):
                rescale(codes[each], 1.0 / get(signals.measures, place, first + each, CONTRAST))
            bank = signals.bank[place, group_at(first)]
            for panel in range(len(layer.respond.weights)):
                fetch(rows.trunk[place, following], panel, layer.respond)
                add_responses(panel, product(layer.respond, panel, codes), bank)
