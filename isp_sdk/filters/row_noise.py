"""Row noise: an offset that the readout adds to each row, drawn anew for every row and frame.

Unlike a scene's horizontal lines, it is the same from one side of the frame to the other, the same
in dark samples as in bright ones, and never repeats. All of it is judged from steps: the
differences between a colour's means along the same segment of two nearby rows.
"""

import math
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from isp_sdk.core.cfa import CFA
from isp_sdk.core.frame import Samples
from isp_sdk.filters.windows import triangular_windows

_NARROWEST_SEGMENT = 8
_MOST_SEGMENTS = 100_000  # in a frame
_FEWEST_ROWS, _FEWEST_SEGMENTS = 64, 8
_NEARLY_BLOWN = 0.9
_NEIGHBOURHOOD = (3, 5)  # the segments and rows over which a step's variance is taken
_SHARED_ERROR = 2.0  # times the variance: segments overlap, and a scene's colours change together
_LEAST_VARIANCE = 5e-5**2
_ROUNDS = 4

_FAINTEST, _STRONGEST = 2e-4, 0.02  # deviations, with white at 1; the first is under an 8-bit code
_OVER_PIXEL_NOISE = 10  # no sensor has rows this much noisier than its steps along a row
_CERTAIN = 4.5  # standard errors
_PERIODIC = 0.45  # an autocorrelation
_SAME_TEXTURE = 0.45  # a correlation; unrelated parts of photos reach about 0.2
_OUTLIER = 2.5  # deviations

_EDGE = 5  # deviations; a larger step is the scene's
_GRADIENT_ROWS = 75
_PEAK = 3.0  # times the noise's power


class _Plane(NamedTuple):
    """One colour, averaged along segments of the rows that have it."""

    rows: NDArray[np.intp]
    means: Samples


class _Side(NamedTuple):
    """What one half of the frame says of each row. Rows are differenced, to drop gradients."""

    step: Samples
    error: Samples
    """The variance of `step` that is due to texture and pixel noise."""
    rise: Samples
    """How much larger the step is in brighter segments."""
    rise_if_scene: Samples
    """What `rise` would be if the step were in proportion to the light."""


def row_deviation(mosaic: Samples, cfa: CFA, responses: Samples | None = None) -> float:
    """The offsets' standard deviation with white at 1, or 0 where no row noise shows.

    `responses` is a tile of the sites' imbalance, which would pass for steps.

    >>> normal = np.random.default_rng(0).normal
    >>> mosaic = np.float32(normal(0.1, 0.01, (512, 256)) + normal(0, 0.004, (512, 1)))
    >>> round(row_deviation(mosaic, CFA.parse("rggb")), 3)
    0.004
    """
    if len(mosaic) < _FEWEST_ROWS or mosaic.shape[1] // _pitch(mosaic, cfa) <= _FEWEST_SEGMENTS:
        return 0.0
    planes = _planes(mosaic, cfa, responses)
    lag = int(np.diff(planes[0].rows).min())
    steps, levels, weights = _steps_at(lag, planes, len(mosaic))
    if not weights.any():
        return 0.0
    half = steps.shape[2] // 2
    left, right = (
        _side(steps[..., part], levels[..., part], weights[..., part])
        for part in (np.s_[:half], np.s_[half + 1 :])
    )

    # The halves' covariance, in which each row counts by its precision and no edge for much.
    variance = float(np.median(np.square(left.step + right.step))) / 2 + _LEAST_VARIANCE
    for _ in range(_ROUNDS):
        scales = [np.sqrt(variance + side.error) for side in (left, right)]
        scores = np.clip([left.step / scales[0], right.step / scales[1]], -_OUTLIER, _OUTLIER)
        precision = 1 / (scales[0] * scales[1])
        products = precision * scores[0] * scores[1]
        variance = max(float(products.sum() / np.square(precision).sum()), _LEAST_VARIANCE)
    # Steps a row apart share a row if the lag is 1, and so weigh offsets by 1, -2 and 1.
    deviation = math.sqrt(variance / (6 if lag == 1 else 4))

    against = precision * scores[::-1] / scales
    rise = np.sum(against * [left.rise, right.rise])
    rise_if_scene = np.sum(against * [left.rise_if_scene, right.rise_if_scene])
    pixel_noise = float(np.median(weights[weights > 0])) ** -0.5
    is_row_noise = (
        products.sum() > _CERTAIN * np.linalg.norm(products)
        and _FAINTEST < deviation < min(_STRONGEST, _OVER_PIXEL_NOISE * pixel_noise)
        and rise < rise_if_scene / 2
        and _repetition(scores.sum(axis=0), lag + 2) < _PERIODIC
        and not _repeats_sideways(steps, weights)
    )
    return deviation if is_row_noise else 0.0


def row_offsets(
    mosaic: Samples, cfa: CFA, deviation: float, responses: Samples | None = None
) -> Samples:
    """Each row's likeliest offset, given their deviation from `row_deviation`.

    They are the least-squares fit to all steps, held towards 0 by that deviation. Each round gives
    more weight to the segments that the last one left smooth.
    """
    planes = _planes(mosaic, cfa, responses)
    steps = [np.diff(plane.means, axis=0) for plane in planes]
    weights = [_weights(s, plane.means[1:]) for s, plane in zip(steps, planes, strict=True)]
    usable = []
    for colour, plane in enumerate(planes):
        steps[colour] = step = _less_gradient(steps[colour], plane.rows, _EDGE * deviation)
        weights[colour] *= np.square(step) < (_EDGE * deviation) ** 2 + 9 / (weights[colour] + 1e-9)
        usable.append(weights[colour] > 0)
    for _ in range(_ROUNDS):
        offsets = _fit(planes, steps, weights, deviation, len(mosaic))
        offsets = _without_peaks(offsets, deviation)
        for colour, plane in enumerate(planes):
            misfit = np.square(steps[colour] - np.diff(offsets[plane.rows])[:, None])
            variance = cv2.blur(misfit, (1, _NEIGHBOURHOOD[1])) + misfit / 2 + (deviation / 4) ** 2
            weights[colour] = usable[colour] / variance
    return offsets


def _pitch(mosaic: Samples, cfa: CFA) -> int:
    least = max(_NARROWEST_SEGMENT, min(mosaic.size / _MOST_SEGMENTS, mosaic.shape[1] / 32))
    return cfa.shape[1] * math.ceil(least / cfa.shape[1])


def _planes(mosaic: Samples, cfa: CFA, responses: Samples | None) -> list[_Plane]:
    (height, width), colours = cfa.shape, cfa.colours(*cfa.shape)
    windows = triangular_windows(mosaic.shape[1], _pitch(mosaic, cfa), width)
    sums = np.zeros((3, len(mosaic), windows.shape[1]), np.float32)
    counts = np.zeros((3, len(mosaic), 1), np.float32)
    for y, x in np.argwhere(~cfa.holes(height, width)):
        samples = mosaic[y::height, x::width] / (1 if responses is None else responses[y, x])
        sums[colours[y, x], y::height] += samples @ windows[x::width]
        counts[colours[y, x], y::height] += 1
    rows = map(np.flatnonzero, counts)
    return [_Plane(own, sums[c, own] / counts[c, own]) for c, own in enumerate(rows)]


def _weights(steps: Samples, levels: Samples) -> Samples:
    """Inverse variances, from how steps differ along a row, which its offset does not change."""
    scatter = np.square(2 * np.gradient(steps, axis=1))
    unclipped = (levels < _NEARLY_BLOWN) & (steps != 0)
    return np.asarray(unclipped / (cv2.blur(scatter, _NEIGHBOURHOOD) + _LEAST_VARIANCE))


def _steps_at(lag: int, planes: list[_Plane], height: int) -> Samples:
    """(3, rows, colours, segments): the steps to `lag` rows below, their levels and weights."""
    table = np.zeros((3, height, 3, planes[0].means.shape[1]), np.float32)
    for colour, (rows, means) in enumerate(planes):
        if (paired := np.isin(rows + lag, rows)).any():
            above, below = means[paired], means[np.searchsorted(rows, rows[paired] + lag)]
            steps, levels = below - above, (below + above) / 2
            table[:, rows[paired], colour] = steps, levels, _weights(steps, levels)
    return table


def _side(steps: Samples, levels: Samples, weights: Samples) -> _Side:
    def mean(values: Samples, by: Samples) -> Samples:
        total = by.sum(axis=(1, 2), keepdims=True) + 1e-9
        return np.asarray((values * by).sum(axis=(1, 2), keepdims=True) / total)

    step, level = mean(steps, weights), mean(levels, weights)
    brighter = (levels - level) / (np.abs(level) + 0.005)
    # The last term decides for row noise where all segments are equally bright, as in the dark.
    rises = mean(steps * brighter, weights), step * (mean(brighter**2, weights) + 0.01)
    robust = weights / (1 + np.square(steps - step) * weights / 4)
    error = _SHARED_ERROR / (robust.sum(axis=(1, 2)) + 1e-9)
    step, rise, rise_if_scene = (np.diff(each.ravel()) for each in (mean(steps, robust), *rises))
    return _Side(step, error[1:] + error[:-1], rise, rise_if_scene)


def _repetition(series: Samples, shortest: int) -> float:
    """The highest autocorrelation from this lag on."""
    echoes = np.correlate(series, series, "full")[len(series) - 1 :]
    return float(echoes[shortest:].max() / echoes[0])


def _repeats_sideways(steps: Samples, weights: Samples) -> bool:
    """Whether the two halves show the same texture, as of wallpaper. Then their rows agree too."""
    own = np.gradient(steps, axis=2) * np.sqrt(weights)  # a row's offset drops out
    own = own.clip(-_OUTLIER, _OUTLIER).reshape(-1, steps.shape[2])
    own /= np.linalg.norm(own, axis=0) + 1e-9
    half = own.shape[1] // 2
    likeness = (own[:, : half - 1].T @ own[:, half + 2 :]).max(axis=1)
    return bool(np.quantile(likeness, 0.9) > _SAME_TEXTURE)


def _less_gradient(steps: Samples, rows: NDArray[np.intp], edge: float) -> Samples:
    """A sky's steady gradient would otherwise add up to large offsets."""
    spans, window = np.diff(rows)[:, None].astype(np.float32), (1, _GRADIENT_ROWS)
    rise, run = (cv2.GaussianBlur(each, window, 0) for each in (steps.clip(-edge, edge), spans))
    return np.asarray(steps - rise / run * spans)


def _fit(
    planes: list[_Plane], steps: list[Samples], weights: list[Samples], deviation: float, size: int
) -> Samples:
    from scipy.linalg import solveh_banded  # slow to import, and most frames need none of it

    reach = max(np.diff(plane.rows).max() for plane in planes)
    diagonals, pulls = np.zeros((reach + 1, size)), np.zeros(size)
    diagonals[0] = _SHARED_ERROR / deviation**2
    for plane, step, weight in zip(planes, steps, weights, strict=True):
        above, below = plane.rows[:-1], plane.rows[1:]
        total, pull = weight.sum(axis=1), (weight * step).sum(axis=1)
        diagonals[0, above] += total
        diagonals[0, below] += total
        diagonals[below - above, above] -= total
        pulls[above] -= pull
        pulls[below] += pull
    return np.asarray(solveh_banded(diagonals, pulls, lower=True), np.float32)


def _without_peaks(offsets: Samples, deviation: float) -> Samples:
    """Where their spectrum stands above the noise's flat one, the excess is the scene's."""
    spectrum = np.fft.rfft(np.concatenate([offsets, offsets[::-1]]))
    power = np.square(np.abs(spectrum)) / (2 * len(offsets) * deviation**2)
    power = np.convolve(power, np.ones(9) / 9, "same")
    spectrum /= np.where(power > _PEAK, power, 1)
    return np.fft.irfft(spectrum)[: len(offsets)].astype(np.float32)
