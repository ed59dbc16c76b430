"""The nodes of `color.lookup`, on tensors of 1 × 3 × H × W."""

import numpy as np

from isp_sdk.graph.operators import by_channel, maximum
from isp_sdk.graph.tensor import Array, Tensor, Value, indices


def channels(pixels: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    return pixels[:, :1], pixels[:, 1:2], pixels[:, 2:]


def least(first: Tensor, *others: Value) -> Tensor:
    for other in others:
        first = first.elementwise("Min", first, other)
    return first


def most(first: Tensor, *others: Value) -> Tensor:
    for other in others:
        first = maximum(first, other)
    return first


def within(pixels: Tensor, domain: Array) -> Tensor:
    """0 at a table's first entry, and 1 at its last."""
    if (domain != [[0], [1]]).any():
        pixels = (pixels - by_channel(domain[0])) * by_channel(1 / (domain[1] - domain[0]))
    return pixels.clip(0, 1)


def through_curves(shares: Tensor, curves: Value) -> Tensor:
    """`curves` is (1 or 3, entries), and the shares lie from 0 to 1."""
    graph, (count, size) = shares.graph, curves.shape
    places = shares.reshape(count, -1) * (size - 1)
    below = places.map("Floor").clip(0, size - 2)
    index = _index(below, size - 2)
    start, rise = (
        graph.node("GatherElements", [table, index], index.shape, axis=1)
        for table in (curves, curves[:, 1:] - curves[:, :-1])
    )
    return (start + (places - below) * rise).reshape(*shares.shape)


def through_cube(shares: Tensor, entries: Array) -> Tensor:
    """Tetrahedral. Entries are counted in integers, as float16 is exact only up to 2,048."""
    graph, size = shares.graph, len(entries)
    places = shares * (size - 1)
    below = places.map("Floor").clip(0, size - 2)
    parts = places - below
    red, green, blue = channels(parts)
    largest, smallest = most(red, green, blue), least(red, green, blue)
    middle = red + green + blue - largest - smallest

    def corner(steps: Tensor) -> Tensor:
        whole = _index(steps, size - 1)
        strides = by_channel(indices(1, size, size**2))
        each = graph.node("Mul", [whole, strides], shares.shape, np.int64).reshape(3, -1)
        index = graph.node("ReduceSum", [each, indices(0)], (1, each.shape[1]), np.int64)
        index = graph.node("Expand", [index, indices(*each.shape)], each.shape, np.int64)
        table = entries.reshape(-1, 3).T
        found = graph.node("GatherElements", [table, index], each.shape, axis=1)
        return found.reshape(*shares.shape)

    # Where two parts tie, the corner between them is a wrong one, but has no weight.
    first, last = ((parts - end).map("Sign") for end in (largest, smallest))
    return (
        corner(below) * (1 - largest)
        + corner(below + first + 1) * (largest - middle)
        + corner(below + last) * (middle - smallest)
        + corner(below + 1) * smallest
    )


def _index(places: Tensor, last: int) -> Tensor:
    """Within the table even where a sample is no number, or float16 has rounded up."""
    whole = places.astype(np.int64)
    bounds = (np.array(end, np.int64) for end in (0, last))
    return places.graph.node("Clip", [whole, *bounds], places.shape, np.int64)
