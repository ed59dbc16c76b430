"""The nodes of `color.light_estimate`, on planes of 1 × 3 × rows × columns of mean colours."""

from typing import NamedTuple

import cv2
import numpy as np

from isp_sdk.color import chroma_histograms as chromas
from isp_sdk.color import light_estimate as estimate
from isp_sdk.color.chroma_histograms import BIN_CHROMAS, BIN_WIDTH, BINS, FIRST_BIN, NEARLY_BLOWN
from isp_sdk.color.light_model import LightModel
from isp_sdk.graph.flow import mean_of
from isp_sdk.graph.operators import at_least, blend, concatenate, convolve, log, maximum, mix
from isp_sdk.graph.tensor import SMALLEST_HALF, Array, Tensor, indices

_TO_CHROMA = np.array([[-1.0, 1, 0], [0, 1, -1]])


class GraphLight(NamedTuple):
    neutral: Tensor
    """1 × 3 × 1 × 1: the camera's response to white, with its largest value at 1."""
    seen: Tensor
    """0 for a black or blown frame, and otherwise 1."""


def area_weights(count: int, cells: int) -> Array:
    """(cells, count): each line's share of each cell, as `cv2.INTER_AREA` has it."""
    return np.asarray(cv2.resize(np.eye(count), (count, cells), interpolation=cv2.INTER_AREA))


def grey_world(means: Tensor) -> GraphLight:
    unblown = _unblown(means)
    light = mean_of(means * unblown) / mean_of(unblown).clip(SMALLEST_HALF)
    return GraphLight(_limited(light), at_least(light.max(1), estimate.NEARLY_BLACK))


def shades_of_grey(means: Tensor) -> GraphLight:
    pool = tuple(min(size, estimate.POOLED) for size in means.shape[2:])
    unblown = at_least(
        convolve(_unblown(means), np.ones((1, 1, *pool)), stride=pool), float(np.prod(pool))
    )
    colors = convolve(means, np.full((3, 1, *pool), 1 / np.prod(pool)), stride=pool).clip(0)
    light = _norms(colors * unblown, unblown)
    return GraphLight(_limited(light), at_least(light.max(1), estimate.NEARLY_BLACK))


def learned_light(means: Tensor, to_common: Array, model: LightModel) -> GraphLight:
    cells, usable = _usable_cells(means)
    seen = at_least(_norms(cells, usable).max(1), estimate.NEARLY_BLACK)
    share = mean_of(usable).clip(SMALLEST_HALF)
    cells = cells / (mean_of(cells).mean(1) / share).clip(SMALLEST_HALF)
    colors = mix(cells, to_common)
    colors = colors / (3 * mean_of(colors).mean(1) / share).clip(SMALLEST_HALF)

    # The histograms' circular convolution with the filters, as one matrix product.
    back = (np.arange(BINS)[:, None] - np.arange(BINS)) % BINS
    filters = means.graph.constant(model.filters.transpose(1, 0, 2)).take(back.T, 2)
    shifted = _histograms(colors, usable).take(back, 0).reshape(BINS, -1)
    log_odds = (shifted @ filters.reshape(-1, BINS) + model.prior).reshape(1, -1)
    odds = means.graph.node("Softmax", [log_odds], log_odds.shape)
    chroma = _without_blue_whites((odds @ BIN_CHROMAS).reshape(1, 2, 1, 1), colors, usable)
    color = mix(chroma, np.array([[-1.0, 0], [0, 0], [0, -1]])).map("Exp")
    learned = log(_limited(mix(color, np.linalg.pinv(to_common))))
    infrared = _infrared(cells, colors, usable, model.prior)
    neutral = blend(learned, log(shades_of_grey(means).neutral), infrared).map("Exp")
    return GraphLight(_limited(neutral), seen)


def _unblown(means: Tensor) -> Tensor:
    return 1 - at_least(means.max(1), NEARLY_BLOWN)


def _limited(neutral: Tensor) -> Tensor:
    return (neutral / neutral.max(1).clip(SMALLEST_HALF)).clip(1 / estimate.LARGEST_GAIN)


def _norms(colors: Tensor, counted: Tensor) -> Tensor:
    """The fourth root of the mean fourth power, on a scale that float16 holds."""
    unit = colors.max(3).max(2).clip(SMALLEST_HALF) * 0.25
    powers = mean_of(((colors / unit) ** 2) ** 2) / mean_of(counted).clip(SMALLEST_HALF)
    return (powers**0.5) ** 0.5 * unit


def _usable_cells(means: Tensor) -> tuple[Tensor, Tensor]:
    usable = _unblown(means)
    cells, shape = means * usable, means.shape[2:]
    if (factor := -(-max(shape) // chromas.GRID_SIDE)) > 1:
        down, across = (area_weights(side, -(-side // factor)) for side in shape)
        cells, usable = (down @ (each @ across.T) for each in (cells, usable))
        cells = cells / usable.clip(0.5)
    usable = (1 - at_least(0.5 - usable, 0)) * (1 - at_least((-cells).max(1), 0))
    return cells * usable, usable


def _chroma(colors: Tensor) -> Tensor:
    shares = colors / colors.max(1).clip(SMALLEST_HALF)
    return mix(log(shares.clip(chromas.LEAST_RATIO)), _TO_CHROMA)


def _around(planes: Tensor) -> Tensor:
    """With the outermost cells repeated."""
    planes = concatenate([planes[:, :, :1], planes, planes[:, :, -1:]], 2)
    return concatenate([planes[:, :, :, :1], planes, planes[:, :, :, -1:]], 3)


def _blurred(plane: Tensor) -> Tensor:
    """As `cv2.blur`, which mirrors at the edge."""
    down, across = (cv2.blur(np.eye(side), (1, 3)) for side in plane.shape[2:])
    blurred: Tensor = down @ (plane @ across.T)
    return blurred


def _histograms(colors: Tensor, usable: Tensor) -> Tensor:
    """BINS × HISTOGRAMS × BINS"""
    brightness = (3 * colors.mean(1)).clip(0)
    above_noise = brightness / (brightness + 0.05)
    inner = at_least(convolve(_around(usable), np.ones((1, 1, 3, 3))), 8.5)
    around = _around(colors)
    up, down, left, right = (
        around[:, :, y : y - 2 or None, x : x - 2 or None]
        for y, x in ((0, 1), (2, 1), (1, 0), (1, 2))
    )
    edges = abs(colors - up) + abs(colors - down) + abs(colors - left) + abs(colors - right)
    contrast = 3 * edges.mean(1) * inner / (brightness + 0.05)

    laplacian = np.tile([[0.0, 1, 0], [1, -4, 1], [0, 1, 0]], (3, 1, 1, 1))
    detail = convolve(log(around.clip(1e-3)), laplacian)
    shared = detail.mean(1)
    differing = 3 * abs(detail - shared).mean(1)
    greyness = _blurred(abs(shared)) / (_blurred(differing) + 0.01) * inner

    def relative(weights: Tensor) -> Tensor:
        return weights / weights.max(3).max(2).clip(SMALLEST_HALF)

    weightings = [
        above_noise,
        relative(brightness) ** 2,
        (relative(greyness) ** 2) ** 2 * above_noise,
    ]
    counts = _counts(colors, weightings) + _counts(
        edges, [contrast / (contrast + 0.3) * above_noise]
    )
    stacked = concatenate([each.reshape(BINS, 1, BINS) for each in counts])
    return (stacked / stacked.mean(2).mean(0).clip(2.0**-24)) ** 0.5 * (1 / BINS)


def _counts(colors: Tensor, weightings: list[Tensor]) -> list[Tensor]:
    """BINS × BINS for each weighting. A cell is shared among four bins, which wrap around."""
    places = (_chroma(colors).reshape(2, -1, 1) - FIRST_BIN[:, None, None]) * (1 / BIN_WIDTH)
    places = places - BINS * ((places * (1 / BINS)).map("Ceil") - 1)
    shares = (1 - abs(places - np.arange(BINS + 1.0))).clip(0) @ np.eye(BINS)[
        np.arange(BINS + 1) % BINS
    ]
    down, across = shares[:1].reshape(-1, BINS).transpose(1, 0), shares[1:].reshape(-1, BINS)
    return [(down * each.reshape(1, -1)) @ across for each in weightings]


def _without_blue_whites(light: Tensor, colors: Tensor, usable: Tensor) -> Tensor:
    graph, lines = colors.graph, colors.reshape(3, -1)
    most = int(estimate.BRIGHTEST * lines.shape[1]) + 2
    brightest, places = (graph.fresh("TopK", (3, most), kind) for kind in (np.float32, np.int64))
    graph.add("TopK", [lines, indices(most)], [brightest, places])
    wanted = mean_of(usable).reshape(1, 1) * (estimate.BRIGHTEST * lines.shape[1]) + 1.5
    counted = (wanted - np.arange(float(most))).clip(0, 1)
    white = ((brightest * counted).mean(1) / counted.mean(1)).reshape(1, 3, 1, 1)
    warmth = np.array([[-1.0, 1]])
    warmest = (mix(_chroma(white), warmth) + estimate.LEEWAY).clip(estimate.WARM_DAYLIGHT)
    return light + mix((mix(light, warmth) - warmest).clip(0), estimate.COOLER[:, None])


def _infrared(cells: Tensor, colors: Tensor, usable: Tensor, prior: Array) -> Tensor:
    def sign(value: Tensor, limits: tuple[float, float]) -> Tensor:
        return ((value - limits[0]) * (1 / (limits[1] - limits[0]))).clip(0, 1)

    mean, tint = mean_of(cells), _chroma(mean_of(colors))
    tinted = sign(tint[:, :1], estimate.MORE_RED) * sign(tint[:, 1:], estimate.MORE_BLUE)
    evenness = -(-mean).max(1) / maximum(mean.max(1), SMALLEST_HALF)
    weights = cells.mean(1) / mean.mean(1).clip(SMALLEST_HALF)
    (counts,) = _counts(colors, [weights * (1 / np.prod(usable.shape))])
    known = counts.reshape(1, -1) @ (prior > prior.max() + estimate.KNOWN_LIGHT).reshape(-1, 1)
    variety = (2 * mean_of((_chroma(cells) - _chroma(mean)) ** 2 * weights).mean(1)) ** 0.5
    varied = sign(known, estimate.KNOWN_SHARE) * sign(variety, estimate.VARIETY)
    return tinted * sign(evenness, estimate.EVENNESS) * varied
