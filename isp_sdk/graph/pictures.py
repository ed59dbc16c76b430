"""Picture arithmetic on tensors of 1 × channels × H × W."""

from typing import Any

import numpy as np

from isp_sdk.core.cfa import CFA
from isp_sdk.filters.borders import Extended, Margins
from isp_sdk.filters.demosaicing.block_filter import BlockFilter
from isp_sdk.graph.operators import concatenate, convolve, to_pixels
from isp_sdk.graph.planes import least
from isp_sdk.graph.tensor import LARGEST_HALF, Array, Graph, Tensor, Value

_LINEAR_KNEE, _ENCODED_KNEE, _TOE_SLOPE = 0.0031308, 0.04045, 12.92


def srgb_encoded(light: Tensor) -> Tensor:
    curve: Tensor = light.clip(_LINEAR_KNEE, LARGEST_HALF) ** (1 / 2.4) * 1.055 - 0.055
    return least(curve, light * _TOE_SLOPE)


def srgb_decoded(codes: Tensor) -> Tensor:
    curve = (codes.clip(_ENCODED_KNEE) * (1 / 1.055) + 0.055 / 1.055) ** 2.4
    # The two meet at the knee, so a steep ramp will do for a choice. Black stays exact in float16.
    share = codes.map("HardSigmoid", alpha=100 / _ENCODED_KNEE, beta=-100.0)
    return codes * (1 / _TOE_SLOPE) * (1 - share) + curve * share


def phases(length: int, period: int) -> Array:
    """(length, period): 1 at each line's place in the pattern."""
    return np.eye(period)[np.arange(length) % period]


def repeated(tile: Value, like: Tensor) -> Tensor:
    """A tile of (rows, columns) over a whole mosaic. The file holds no full-size constant."""
    down, across = (
        like.graph.constant(phases(*sizes), np.int8).astype(np.float32)
        for sizes in zip(like.shape[2:], tile.shape, strict=True)
    )
    return spread(like.graph, down, tile, across)


def tents(positions: Any, nodes: int) -> Any:
    """(positions, nodes): the weights of linear interpolation, held at the outermost nodes."""
    distances = positions.clip(0, nodes - 1).reshape(-1, 1) - np.arange(nodes)
    return (1 - abs(distances)).clip(0)


def as_tensor(graph: Graph, value: Value) -> Tensor:
    """What is computed from it then takes no room in the file."""
    return value if isinstance(value, Tensor) else graph.constant(value)


def spread(graph: Graph, down: Any, grid: Any, across: Any) -> Tensor:
    """A grid through each line's `tents`. It is a node even where all is known, as `repeated`."""
    lines = grid @ across.transpose(1, 0)
    return graph.node("MatMul", [down, lines], (*lines.shape[:-2], down.shape[0], lines.shape[-1]))


def extended(mosaic: Tensor, cfa: CFA, period: tuple[int, int], margins: Margins) -> Tensor:
    """With its outermost whole period repeated into the margins, as `Extended` does."""
    sources = Extended.of(np.empty(mosaic.shape[2:], np.float32), cfa, period, margins)
    for axis, lines in ((2, sources.rows), (3, sources.columns)):
        runs = np.split(lines, np.flatnonzero(np.diff(lines) != 1) + 1)
        before, size = (slice(None),) * axis, mosaic.shape[axis]
        mosaic = concatenate([mosaic[*before, _span(run, size)] for run in runs], axis)
    return mosaic


def _span(run: Array, size: int) -> slice:
    """Each end is counted from the nearer edge, so that it holds in a resizable graph."""
    start, stop = (int(end if 2 * end < size else end - size) for end in (run[0], run[-1] + 1))
    return slice(start, stop or None)


def block_kernel(bank: BlockFilter) -> Array:
    """Its weights as (values of a block, 1, patch's rows, patch's columns)."""
    outputs = np.repeat(np.arange(len(bank.starts) - 1), np.diff(bank.starts))
    kernel = np.zeros((len(bank.starts) - 1, 1, *np.add(bank.block, 2 * bank.reach)))
    kernel[outputs, 0, bank.taps[:, 0], bank.taps[:, 1]] = bank.weights
    return kernel


def filtered_blocks(
    mosaic: Tensor, cfa: CFA, kernel: Array, side: int, period: tuple[int, int] | None = None
) -> Tensor:
    """A channel for each row of the kernel, at each square block of the extended mosaic."""
    reach = (kernel.shape[2] - side) // 2
    down, across = ((reach, reach + -size % side) for size in mosaic.shape[2:])
    padded = extended(mosaic, cfa, period or (side, side), (down, across))
    return convolve(padded, kernel, stride=(side, side))


def filtered_by_site(mosaic: Tensor, filters: Array) -> Tensor:
    """Each pixel through its site's filter, of (rows, columns, size, size). Zeros lie outside."""
    side, size = int(np.lcm(*filters.shape[:2])), filters.shape[2]
    kernel = np.zeros((side, side, side + size - 1, side + size - 1))
    for y, x in np.ndindex(side, side):
        kernel[y, x, y : y + size, x : x + size] = filters[y % len(filters), x % filters.shape[1]]
    reach, (height, width) = size // 2, mosaic.shape[2:]
    padding = reach, reach, reach + -height % side, reach + -width % side
    kernel = kernel.reshape(side * side, 1, *kernel.shape[2:])
    blocks = convolve(mosaic, kernel, stride=(side, side), padding=padding)
    return to_pixels(blocks, side)[:, :, :height, :width]


def cell_colors(samples: Tensor, cfa: CFA | None, cell: tuple[int, int]) -> Tensor:
    """The mean red, green and blue of each whole cell, without event sites."""
    if cfa is None:
        return convolve(samples, np.full((3, 1, *cell), 1 / np.prod(cell)), stride=cell)
    counted = measured_sites(cfa, *cell)[:, None]
    return convolve(samples, counted / counted.sum(axis=(2, 3), keepdims=True), stride=cell)


def measured_sites(cfa: CFA, height: int, width: int) -> Array:
    """(3, height, width): whether each colour is measured there."""
    own = cfa.colours(height, width) == np.arange(3)[:, None, None]
    return np.asarray(own & ~cfa.holes(height, width))


def interleaved(planes: Tensor) -> Tensor:
    """H × W × channels"""
    return planes.transpose(0, 2, 3, 1).reshape(*planes.shape[2:], -1)
