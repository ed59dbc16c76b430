"""The network's first and last layers: from lines of samples, and back to lines of pixels."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from isp_sdk.color.transfer import decoded
from isp_sdk.core.cfa import FAMILIES
from isp_sdk.filters.lines import Lines, read_lines, write_line
from isp_sdk.kernels import simd
from isp_sdk.kernels.lanes import Floats, get, prefetch, put
from isp_sdk.kernels.simd import LANES, Vector, helper, kernel
from isp_sdk.network.architecture import CONTRAST_FLOOR, TOKEN, Architecture
from isp_sdk.network.packed.binary import Weights
from isp_sdk.network.packed.dense import FINE, GROUP, Dense, group_at, multiply, quantise, rescale
from isp_sdk.network.packed.signals import CONTRAST, DOUBT, LOG_CONTRAST, Signals
from isp_sdk.network.packed.wavefront import Rows, slot

SITES = TOKEN * TOKEN
_AHEAD = 3  # columns: by the time that a row is written out, it has left the cache
_OF_THE_DETAIL = (
    "bank.weight",
    "shrinkage.synthesis",
    "shrinkage.noise_gains",
    "shrinkage.base_caution",
    "shrinkage.detail_caution",
)


class OuterLayers(NamedTuple):
    """The filters see each sample less one of its own colour, and that is added back.

    So rounding is relative to the local contrast, and flat fields come out exactly flat.

    The pattern is symmetric about its diagonal, so each filter of the analysis is even or odd
    about that. On the sums and differences of mirrored samples, half of its weights are zero.
    """

    reach: int
    colors: NDArray[np.intp]
    """Of the patch's samples."""
    references: NDArray[np.intp]
    """A site of the token, for each colour."""
    filters: Dense
    """The detail, the three means, and then the base's unmeasured values."""
    context: Dense
    sources: NDArray[np.intp]
    """For each output, its filter, or -1 where it is measured; and its colour."""
    deviation: float

    @staticmethod
    def of(shape: Architecture, weights: Weights) -> "OuterLayers":
        cfa, unmeasured = FAMILIES[shape.family], shape.unmeasured().ravel()
        colors = cfa.shifted(-shape.reach, -shape.reach).colours(shape.patch, shape.patch)
        filters = weights["analysis"]
        if not shape.denoising:  # there, the base comes from the shrunk detail
            filters = np.concatenate([filters, weights["base"][unmeasured]])
        numbers = np.where(unmeasured, shape.patch**2 + unmeasured.cumsum() - 1, -1)
        return OuterLayers(
            reach=shape.reach,
            colors=colors.astype(np.intp),
            references=np.equal.outer(range(3), cfa.colours(TOKEN, TOKEN).ravel()).argmax(axis=1),
            filters=Dense.of(np.hstack(_even_and_odd(filters)), FINE),
            context=Dense.of(weights["context.weight"], FINE),
            sources=np.column_stack([numbers, np.arange(len(numbers)) % shape.channels]),
            deviation=float(weights["deviation"][0]),
        )


def _even_and_odd(filters: Floats) -> tuple[Floats, Floats]:
    """The weights of the sums and of the differences, in the order of `_gather_patch`."""
    squares, side = filters[:, 0], filters.shape[2]
    even, odd = squares + squares.mT, squares - squares.mT
    rounding = 1e-5 * np.abs(squares).max(axis=(1, 2), keepdims=True)
    even, odd = (np.where(np.abs(part) > rounding, part / 2, 0) for part in (even, odd))
    even /= 1 + np.eye(side, dtype=np.float32)
    return even[:, *np.tril_indices(side)], odd[:, *np.tril_indices(side, -1)]


def with_sorted_detail(weights: Weights) -> Weights:
    """The same network with its odd filters first, so that their zeros fill whole panels."""
    even, _ = _even_and_odd(weights["analysis"])
    order, count = even.any(axis=1).argsort(stable=True), len(even) - 3
    reordered = {"analysis": weights["analysis"][order]}
    for name, value in weights.items():
        is_own = "bank.weight" not in weights and name.endswith(".respond.weight")
        if is_own or name in _OF_THE_DETAIL:
            reordered[name] = np.concatenate([value[..., order[:count]], value[..., count:]], -1)
    return {**weights, **reordered}


@helper
def read_token_row(samples: Floats, lines: Lines, rows: Rows, signals: Signals, y: int) -> None:
    """Brings in the lines that a row of tokens adds, and clears the row's correction."""
    read_lines(samples, lines, (y + 2) * TOKEN if y else 0, (y + 3) * TOKEN)
    place = slot(rows, y)
    for channel in range(signals.correction.shape[1] * signals.correction.shape[2]):
        put(signals.correction, place, 0, channel, simd.floats(0))


@helper
def _gather_patch(
    outer: OuterLayers, ring: Floats, y: int, column: int, values: Floats, own: Floats
) -> None:
    """Fills `own` with the token's samples and the references, and `values` with the patch."""
    side, unused, top = len(outer.colors), TOKEN - outer.reach, y * TOKEN % (3 * TOKEN)
    for site in range(SITES):
        line = _in_ring(top + TOKEN + site // TOKEN)
        put(own, site, get(ring, line, (column + 1) * TOKEN + site % TOKEN))
    for color in range(3):
        put(own, SITES + color, get(own, outer.references[color]))
    left, sums = column * TOKEN + unused, side * (side + 1) // 2
    for row in range(side):
        line, first = _in_ring(top + unused + row), row * (row + 1) // 2
        for x in range(row + 1):
            sample, mirrored = (
                get(ring, line, left + x),
                get(ring, _in_ring(top + unused + x), left + row),
            )
            reference = get(own, SITES + outer.colors[row, x])
            put(values, first + x, (sample - reference) + (mirrored - reference))
            if x < row:
                put(values, sums + first - row + x, sample - mirrored)


@helper
def _in_ring(line: int) -> int:
    return line - 3 * TOKEN if line >= 3 * TOKEN else line


@kernel
def analyse_group(
    outer: OuterLayers,
    lines: Lines,
    holes: Floats,
    rows: Rows,
    signals: Signals,
    y: int,
    first: int,
    means: Floats,
) -> None:
    """Filters a group of columns' patches, and starts the trunk from their means and their holes.

    For each column, it leaves the detail, three zeros and the base's responses in `signals.first`,
    and the token's own samples and then the references in `signals.second`.
    """
    count, codes, place = outer.colors.size, signals.codes, slot(rows, y)
    details, trunk = count - 3, rows.trunk[place, group_at(first)]
    for each in range(GROUP):
        values = signals.first[each]
        _gather_patch(outer, lines.ring, y, first + each, values, signals.second[each])
        quantise(values[:count], outer.filters.packing, codes[each])
    multiply(outer.filters, codes, signals.first, trunk)

    for each in range(GROUP):
        values, own = signals.first[each], signals.second[each]
        context = own[SITES + 3 :]
        for color in range(3):
            mean = get(values, details + color) + get(own, SITES + color)
            put(means, each, color, mean)
            put(context, color, simd.multiply_add(mean, 4.0, -2.0))
            put(values, details + color, simd.floats(0))
        for site in range(SITES):
            put(context, 3 + site, get(holes, y % len(holes), first + each, site))
        put(context, 3 + SITES, simd.floats(0))
        quantise(context[: 4 + SITES], outer.context.packing, codes[each])
    multiply(outer.context, codes, trunk, signals.base[place, group_at(first)])


@helper
def store_detail(
    signals: Signals, place: int, column: int, detail: Floats, contrast: Vector
) -> None:
    """Keeps the detail, divided by its contrast, for every pass."""
    put(signals.measures, place, column, CONTRAST, contrast)
    put(signals.measures, place, column, LOG_CONTRAST, simd.log(contrast))
    quantise(detail, signals.packing, signals.detail[place, column])
    rescale(signals.detail[place, column], 1.0 / contrast)


@kernel
def analyse(
    outer: OuterLayers,
    samples: Floats,
    lines: Lines,
    holes: Floats,
    means: Floats,
    rows: Rows,
    signals: Signals,
    start: int,
    stop: int,
) -> None:
    """The base picture, the normalised detail, its contrast, and the trunk's first features."""
    count, channels = outer.colors.size, len(outer.sources) // SITES
    for y in range(start, stop):
        place = slot(rows, y)
        read_token_row(samples, lines, rows, signals, y)
        for column in range(rows.columns):
            if column % GROUP == 0:
                analyse_group(outer, lines, holes, rows, signals, y, column, means)
            values, own = signals.first[column % GROUP], signals.second[column % GROUP]
            base = signals.base[place, column]
            for site in range(SITES):
                for output in range(site * channels, (site + 1) * channels):
                    source, color = outer.sources[np.uintp(output)]
                    if source < 0:
                        put(base, output, get(own, site))
                    else:
                        put(base, output, get(values, source) + get(own, SITES + color))

            even = odd = simd.floats(0)
            for channel in range(0, count, 2):
                even = simd.multiply_add(get(values, channel), get(values, channel), even)
                odd = simd.multiply_add(get(values, channel + 1), get(values, channel + 1), odd)
            contrast = simd.square_root((even + odd) * (1 / (count - 3))) + CONTRAST_FLOOR
            store_detail(signals, place, column, values[:count], contrast)


@kernel
def emit(
    outer: OuterLayers,
    holes: Floats,
    rows: Rows,
    signals: Signals,
    values: Floats,
    line: Floats,
    corner: tuple[int, int],
    band: Floats,
) -> None:
    """The base, plus the correction of absent and doubtful samples, from a corner in pixels."""
    channels = len(outer.sources) // SITES
    run = TOKEN * channels
    for index in range(len(band)):
        y, first = (corner[0] + index) // TOKEN, (corner[0] + index) % TOKEN * run
        place, pattern = slot(rows, y), holes[y % len(holes)]
        base, correction, site = signals.base[place], signals.correction[place], first // channels
        for column in range(rows.columns):
            for x in range(TOKEN):
                hole = get(pattern, column, site + x)
                for output in range(first + x * channels, first + (x + 1) * channels):
                    prefetch(base[column + _AHEAD].ctypes.data, output)
                    prefetch(correction[column + 1 + _AHEAD].ctypes.data, output)
                    source, color = outer.sources[np.uintp(output)]
                    free = simd.floats(1)
                    if source < 0:
                        doubt = get(signals.measures, place, column, DOUBT + color)
                        free = simd.maximum(hole, doubt)
                    change = get(correction, column + 1, output) * outer.deviation
                    value = simd.multiply_add(free, change, get(base, column, output))
                    put(values, column * run + output - first, value)
        write_line(values, simd.variable_bool(True), line, corner[1] * channels, band[index])


@kernel
def emit_holes(
    outer: OuterLayers,
    holes: Floats,
    rows: Rows,
    signals: Signals,
    corner: tuple[int, int],
    start: int,
    stop: int,
    mosaic: Floats,
) -> None:
    """Writes an inpainter's estimates into the holes of a mosaic, which starts at `corner`."""
    estimates = signals.first[0]
    for y in range(start, stop):
        place, pattern = slot(rows, y), holes[y % len(holes)]
        for column in range(rows.columns):
            for site in range(SITES):
                row = y * TOKEN + site // TOKEN - corner[0]
                is_hole = simd.at_least(get(pattern, column, site), 1.0)
                if not (simd.any_set(is_hole) and 0 <= row < len(mosaic)):
                    continue
                change = get(signals.correction, place, column + 1, site) * outer.deviation
                put(estimates, 0, decoded(get(signals.base, place, column, site) + change))
                for lane in range(LANES):
                    x = (lane * rows.columns + column) * TOKEN + site % TOKEN - corner[1]
                    if pattern[column, site, lane] and 0 <= x < mosaic.shape[1]:
                        mosaic[row, x] = estimates[0, lane]
