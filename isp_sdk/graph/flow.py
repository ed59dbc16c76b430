"""Dense motion between two mosaics, by Lucas and Kanade's least squares from coarse to fine."""

import numpy as np

from isp_sdk.core.cfa import CFA
from isp_sdk.graph.operators import by_channel, concatenate, convolve
from isp_sdk.graph.tensor import SMALLEST_HALF, Shape, Tensor, indices

_LEVELS, _SMALLEST_LEVEL = 5, 12  # of the pyramid, and that level's shorter side
_WINDOW = 8  # of a level's pixels: the flow has one vector for each such square, from 3×3 of them
_STIFFNESS = 1.0  # the whole picture's say in a window's vector, against one with usual detail
_DAMPING = 0.02  # of the usual squared slope


def mean_of(planes: Tensor) -> Tensor:
    return planes.mean(3).mean(2)


def pooled(planes: Tensor, side: int) -> Tensor:
    shape, square = (*planes.shape[:2], *(n // side for n in planes.shape[2:])), (side, side)
    return planes.graph.node("AveragePool", [planes], shape, kernel_shape=square, strides=square)


def blurred(planes: Tensor) -> Tensor:
    shape = planes.shape
    return planes.graph.node("AveragePool", [planes], shape, kernel_shape=(3, 3), pads=[1] * 4)


def resized(planes: Tensor, size: Shape) -> Tensor:
    result = planes.graph.fresh("Resize", (*planes.shape[:2], *size))
    inputs = [planes, None, None, indices(*result.shape)]
    planes.graph.add("Resize", inputs, [result], mode="linear")
    return result


def places_for(flow: Tensor, size: Shape) -> Tensor:
    """Where each pixel finds its past, as `moved` takes that."""
    rows, columns = ((2 * np.arange(count) + 1) / count - 1 for count in size)
    places = resized(flow, size) + np.outer((1, 0), columns).reshape(1, 2, 1, -1)
    return (places + np.outer((0, 1), rows).reshape(1, 2, -1, 1)).transpose(0, 2, 3, 1)


def moved(planes: Tensor, places: Tensor, mode: str = "bilinear", edge: str = "border") -> Tensor:
    inputs = [planes, places]
    return planes.graph.node("GridSample", inputs, planes.shape, mode=mode, padding_mode=edge)


def flow_between(now: Tensor, before: Tensor, cfa: CFA) -> Tensor:
    """1 × 2 × rows × columns: how far right and down the past lies, in half the frame's sides."""
    pyramid = [concatenate([_grey(now, cfa), _grey(before, cfa)])]
    while len(pyramid) < _LEVELS and min(size := pyramid[-1].shape[2:]) >= 2 * _SMALLEST_LEVEL:
        pyramid.append(resized(blurred(pyramid[-1]), (size[0] // 2, size[1] // 2)))
    flow = _refined(None, pyramid[-1])
    for greys in reversed(pyramid):
        flow = _refined(flow, greys)
    return flow


def _grey(mosaic: Tensor, cfa: CFA) -> Tensor:
    """At half the size, and blind to the pattern and to the exposure. Roots even out the noise."""
    lines = [np.convolve(np.full(side, 1 / side), [0.25, 0.5, 0.25]) for side in cfa.shape]
    margins = [(len(line) - 1) // 2 for line in lines] * 2
    grey = convolve(mosaic, np.outer(*lines)[None, None], stride=(2, 2), padding=margins)
    return (grey / mean_of(grey).clip(SMALLEST_HALF) + 0.05).clip(0, 256) ** 0.5


def _refined(flow: Tensor | None, greys: Tensor) -> Tensor:
    now, before, size = greys[:, :1], greys[:, 1:], greys.shape[2:]
    before = moved(before, places_for(flow, size)) if flow else before
    across = np.array([[0.0, 0, 0], [-0.25, 0, 0.25], [0, 0, 0]])
    slopes = convolve(now + before, np.stack([across, across.T])[:, None])
    unit = mean_of(abs(slopes)).mean(1).clip(SMALLEST_HALF)
    slopes = (slopes / unit).clip(-8, 8)
    change = ((now - before)[:, :, 1:-1, 1:-1] / unit).clip(-16, 16)
    products = concatenate([slopes**2, slopes[:, :1] * slopes[:, 1:], slopes * change])
    sums = pooled(products, min(_WINDOW, *change.shape[2:]))

    # The two normal equations of each window, for its whole shift in this level's pixels.
    squares, crossed, wanted = sums[:, :2] + _DAMPING, sums[:, 2:3], sums[:, 3:]
    pixel = by_channel(2 / np.array(size[::-1]))
    if flow:
        shifts = resized(flow, sums.shape[2:]) / pixel
        wanted = wanted + squares * shifts + crossed * _swapped(shifts)
    squares, crossed, wanted = (
        blurred(each) + _STIFFNESS * mean_of(each) for each in (squares, crossed, wanted)
    )
    slack = crossed / _swapped(squares)
    return (wanted - slack * _swapped(wanted)) / (squares - slack * crossed).clip(_DAMPING) * pixel


def _swapped(pair: Tensor) -> Tensor:
    return concatenate([pair[:, 1:], pair[:, :1]])
