"""What a stage may see of its whole input while it prepares."""

from collections.abc import Iterator, Sequence

import numpy as np

from isp_sdk.core.frame import Frame, Samples
from isp_sdk.core.geometry import Rect
from isp_sdk.kernels.bands import joined
from isp_sdk.pipeline.plan import SMALLEST_TILE, bounds_after
from isp_sdk.pipeline.step import Step
from isp_sdk.pipeline.tiles import TilePool

_OVERVIEW_SIDE = 512
_PROBE_SQUARES, _PROBE_SIDE = 4, 128


def probes_much(bounds: Rect) -> bool:
    """Whether the probe's squares, with a network's halo, would cost as much as the whole."""
    return bounds.bottom * bounds.right < (2 * _PROBE_SQUARES * _PROBE_SIDE) ** 2


def overview_factor(bounds: Rect, period: tuple[int, int]) -> int:
    """How many times smaller the overview is, on each side."""
    most = min(bounds.bottom // period[0], bounds.right // period[1])
    return max(min(-(-max(bounds.shape) // _OVERVIEW_SIDE), most), 1)


def probe_spans(shape: tuple[int, ...], period: tuple[int, int]) -> list[list[tuple[int, int]]]:
    """Where the probe's squares start and stop, down and across."""
    spans = []
    for size, step in zip(shape, period, strict=True):
        side = _PROBE_SIDE - _PROBE_SIDE % step
        starts = np.linspace(0, size - side, _PROBE_SQUARES).astype(int) // step * step
        small = size <= _PROBE_SQUARES * _PROBE_SIDE
        spans.append([(0, size)] if small else [(start, start + side) for start in starts.tolist()])
    return spans


def probe(frame: Frame, steps: Sequence[Step], period: tuple[int, int], pool: TilePool) -> Samples:
    spans = probe_spans(bounds_after(frame.bounds, steps).shape, period)
    rows = [
        np.hstack(
            [pool.read(frame, steps, Rect(top, left, bottom, right)) for left, right in spans[1]]
        )
        for top, bottom in spans[0]
    ]
    return np.vstack(rows)


def overview(
    frame: Frame, steps: Sequence[Step], period: tuple[int, int], pool: TilePool
) -> Samples:
    """Averages each site of the pattern over blocks of whole tiles."""
    height, width = bounds_after(frame.bounds, steps).shape
    if (factor := overview_factor(Rect(0, 0, height, width), period)) == 1:
        return np.array(pool.read(frame, steps, Rect(0, 0, height, width)), np.float32)
    block_height, columns = factor * period[0], width // (factor * period[1])
    bands: dict[Rect, Samples] = {}

    def reduce(band: Rect, parts: Iterator[Samples]) -> None:
        samples = joined(parts, band.shape[0])
        planes, lines = (
            samples.shape[2:],
            samples.reshape(-1, factor, period[0], *samples.shape[1:]),
        )
        sums = lines.sum(axis=1, dtype=np.float32).reshape(-1, columns, factor, period[1], *planes)
        bands[band] = sums.sum(axis=2).reshape(len(sums), -1, *planes) / factor**2

    bottom, step = height - height % block_height, block_height * -(-SMALLEST_TILE // block_height)
    right = columns * factor * period[1]
    regions = [Rect(top, 0, min(top + step, bottom), right) for top in range(0, bottom, step)]
    pool.work(frame, steps, regions, reduce)
    return np.concatenate([bands[region] for region in regions])
