"""The nodes of `filters.finishing.sharpening`."""

from collections.abc import Sequence

from isp_sdk.filters.finishing.quantile import quantile
from isp_sdk.filters.finishing.sharpening import (
    EDGE_CONTRAST,
    EDGE_SPAN,
    FEWEST_EDGES,
    LUMA,
    OVERSHOOT,
    SHARP,
    SOFT,
)
from isp_sdk.graph.operators import at_least, concatenate
from isp_sdk.graph.planes import channels, edged, least, most, weighted
from isp_sdk.graph.tensor import Array, Operand, Tensor


def luma_of(pixels: Tensor) -> Tensor:
    return weighted(channels(pixels), LUMA)


def needed_amount(luma: Tensor, spans: Sequence[Sequence[tuple[int, int]]]) -> Tensor:
    """From the squares that these spans of rows and of columns cut out."""
    luma = concatenate([luma[:, :, start:stop] for start, stop in spans[0]], 2)
    luma = concatenate([luma[:, :, :, start:stop] for start, stop in spans[1]], 3)
    steepness, edges = [], []
    for lines in (luma.transpose(0, 1, 3, 2), luma):  # down the columns, where slices are quick
        count, reach = lines.shape[2], EDGE_SPAN // 2
        padded = edged(lines, reach, 0)
        near = [padded[:, :, start : start + count] for start in range(EDGE_SPAN)]
        steps = abs(padded[:, :, 1:] - padded[:, :, :-1])
        step = most(*(steps[:, :, start : start + count] for start in range(reach - 2, reach + 1)))
        contrast = (most(*near) - least(*near)).reshape(1, -1)
        steepness.append(step.reshape(1, -1) / contrast.clip(EDGE_CONTRAST))
        edges.append(at_least(contrast, EDGE_CONTRAST))
    weights = concatenate(edges)
    share = weights.mean(1)
    median = quantile(concatenate(steepness), weights / share.clip(1e-4), 0.5, (SOFT, SHARP), 6)
    # The bisection stops half a step short of each end.
    amount: Tensor = (0.5 + ((SOFT + SHARP) / 2 - median) * (64 / 63 / (SHARP - SOFT))).clip(0, 1)
    enough = at_least(share * (weights.shape[1] / FEWEST_EDGES), 1)
    return (amount * enough).reshape(1)


def sharpened(
    pixels: Tensor, luma: Tensor, taps: Array, amount: Operand, threshold: float
) -> Tensor:
    reach, (height, width) = len(taps) // 2, luma.shape[2:]
    padded = edged(luma, reach, reach)
    down = weighted([padded[:, :, y : y + height] for y in range(len(taps))], taps.tolist())
    detail = luma - weighted(
        [down[:, :, :, x : x + width] for x in range(len(taps))], taps.tolist()
    )
    wanted = (detail - detail.clip(-threshold, threshold)) * amount
    neighbors = [
        padded[:, :, reach + y : reach + y + height, reach + x : reach + x + width]
        for y, x in ((0, -1), (0, 1), (-1, 0), (1, 0))
    ]
    held = least(most(wanted, least(luma, *neighbors) - luma), most(luma, *neighbors) - luma)
    return (pixels + (held + (wanted - held) * OVERSHOOT)).clip(0, 1)
