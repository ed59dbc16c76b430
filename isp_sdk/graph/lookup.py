"""The nodes of `color.lookup`, on tensors of 1 × 3 × H × W."""

import numpy as np

from isp_sdk.graph.operators import at_least, by_channel, concatenate
from isp_sdk.graph.planes import channels, least, most
from isp_sdk.graph.tensor import Array, Tensor

_MOST_ENTRIES = 2049  # of a curve: float16 counts no further


def within(pixels: Tensor, domain: Array) -> Tensor:
    """0 at a table's first entry, and 1 at its last."""
    if (domain != [[0], [1]]).any():
        pixels = (pixels - by_channel(domain[0])) * by_channel(1 / (domain[1] - domain[0]))
    return pixels.clip(0, 1)


def through_curve(shares: Tensor, curve: Tensor) -> Tensor:
    """The shares lie from 0 to 1, and the curve's entries are evenly spaced over that."""
    (size,) = curve.shape
    below, parts = _located(shares, size)
    index = _index(below, size - 2)
    return curve.take(index, 0) + parts * (curve[1:] - curve[:-1]).take(index, 0)


def through_curves(shares: Tensor, entries: Array) -> Tensor:
    """Each channel through its own."""
    places = np.linspace(0, len(entries) - 1, min(len(entries), _MOST_ENTRIES))
    curves = (np.interp(places, np.arange(len(entries)), own) for own in entries.T)
    tables = map(shares.graph.constant, curves)
    return concatenate(list(map(through_curve, channels(shares), tables)))


def through_cube(shares: Tensor, entries: Array) -> Tensor:
    """Tetrahedral. Its entries are too many to count in float16, so integers do that."""
    graph, size = shares.graph, len(entries)
    below, parts = _located(shares, size)
    red, green, blue = channels(parts)
    largest, smallest = most(red, green, blue), least(red, green, blue)
    middle = red + green + blue - largest - smallest
    strides = graph.constant(by_channel(size ** np.arange(3)), np.int32)
    starts = graph.constant(by_channel(size**3 * np.arange(3)), np.int32)
    table = graph.constant(entries.reshape(-1, 3).T.ravel())

    def corner(steps: Tensor) -> Tensor:
        index = starts
        for part in channels(_whole("Mul", _index(steps, size - 1), strides)):
            index = _whole("Add", index, part)
        return table.take(index, 0)

    # Where two parts tie, the corner between them is a wrong one, but has no weight.
    return (
        corner(below) * (1 - largest)
        + corner(below + at_least(parts, largest)) * (largest - middle)
        + corner(below + 1 - at_least(-parts, -smallest)) * (middle - smallest)
        + corner(below + 1) * smallest
    )


def _located(shares: Tensor, size: int) -> tuple[Tensor, Tensor]:
    """The entry below each share, and how far that lies towards the next."""
    places = shares * (size - 1)
    below = (places.map("Ceil") - 1).clip(0, size - 2)
    return below, places - below


def _index(places: Tensor, last: int) -> Tensor:
    """Within the table, even where a sample is no number. CUDA has no Clip for int32."""
    lowest, highest = (places.graph.constant(end, np.int32) for end in (0, last))
    return _whole("Min", _whole("Max", places.astype(np.int32), lowest), highest)


def _whole(operator: str, first: Tensor, second: Tensor) -> Tensor:
    shape = np.broadcast_shapes(first.shape, second.shape)
    return first.graph.node(operator, [first, second], shape, np.int32)
