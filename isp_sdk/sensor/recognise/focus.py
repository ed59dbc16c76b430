"""Finds phase-detection pixels: a regular grid of samples much darker or brighter than the rest."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from isp_sdk.core.cfa import CFA, Site, repeat_tile
from isp_sdk.core.frame import Frame
from isp_sdk.core.geometry import Rect
from isp_sdk.core.metadata import Metadata
from isp_sdk.sensor.recognise.patches import light_in, should_look

Mask = NDArray[np.bool_]
Floats = NDArray[np.float32]

_DIAGONAL, _STRAIGHT = ((-1, -1), (-1, 1), (1, -1), (1, 1)), ((-1, 0), (1, 0), (0, -1), (0, 1))
_PATCH, _HALF_STRIP = 256, 64
_LONGEST_PERIOD = 128
_DIMMEST, _BRIGHTEST = 0.002, 0.98  # outside these, noise or clipping decides a ratio
_WINDOW, _LEAST_VARIANCE = 7, 0.01
_DARKEST, _SLIGHTEST, _LIGHTEST = -1.9, 0.2, 0.95  # logarithms of a focus pixel's gain
_SITE_SIGMAS, _PERIOD_SIGMAS = 7, 4
_FEWEST_REPEATS = 8
_DENSEST = 1 / 8
_ABSENCE_EVIDENCE = 25


class _Excess(NamedTuple):
    """For each sample of a region: the logarithm of its ratio to what its surroundings predict."""

    region: Rect
    values: Floats
    weights: Floats
    """One over the variance nearby, so that smooth areas decide."""


def recognise_focus_pixels(frame: Frame) -> Metadata:
    """The metadata, with any grid of focus pixels added to its bad pixels."""
    metadata, cfa = frame.metadata, frame.metadata.cfa
    is_sensor_data = metadata.levels is not None and not metadata.gamma_encoded
    if cfa is None or not is_sensor_data or not should_look(frame, "focus"):
        return metadata
    metadata = replace(metadata, looked_for=metadata.looked_for | {"focus"})
    (height, width), (y, x) = frame.bounds.shape, cfa.without_events().shape
    if height < 16 * y or width < 16 * x:
        return metadata
    inner = Rect(y + 1, x + 1, height - y - 1, width - x - 1)
    tile = _log_gains(frame, cfa, inner)
    if not tile.any():
        return metadata
    bad = np.zeros((height, width), bool) if metadata.defects is None else metadata.defects.copy()
    covered = _extent(frame, cfa, inner, tile).slices()
    bad[covered] |= repeat_tile(tile != 0, height, width)[covered]
    return replace(metadata, defects=bad).noting(
        f"found focus pixels, {np.count_nonzero(tile)} in every {tile.shape[1]}×{tile.shape[0]}; "
        "they are repaired as bad pixels."
    )


def _log_gains(frame: Frame, cfa: CFA, inner: Rect) -> Floats:
    """One period of the grid from the frame's corner: 0 at every site but a focus pixel's."""
    regions = _central_regions(inner)
    patches = [_excess(frame, cfa, region, _DIAGONAL) for region in regions]
    period = _period(patches, cfa.without_events().shape)
    mean, deviation, certain = _by_site(patches, period)
    found = certain & (mean > _DARKEST) & (mean < _LIGHTEST) & (np.abs(mean) > _SLIGHTEST)
    found &= deviation < 0.9 * np.abs(mean)  # an event pixel's values follow no gain
    if found.any():
        # A good pixel with focus pixels on its diagonals stands out too, but only from those.
        second = [_excess(frame, cfa, region, _STRAIGHT, alone=False) for region in regions]
        straight = _by_site(second, period)[0]
        found &= straight * np.sign(mean) > _SLIGHTEST
        found &= not _is_drawn(mean * found, straight, cfa.colours(*period))
    return np.asarray(mean * found * (found.mean() <= _DENSEST))


def _central_regions(inner: Rect) -> list[Rect]:
    """Grids often stop short of the frame's edges."""
    large = min(inner.shape) >= 3 * _PATCH
    half, shares = (_PATCH // 2, (1 / 3, 1 / 2, 2 / 3)) if large else (_PATCH, (1 / 2,))
    centres = ((round(share * inner.bottom), round(share * inner.right)) for share in shares)
    return [Rect(y - half, x - half, y + half, x + half).intersection(inner) for y, x in centres]


def _excess(
    frame: Frame, cfa: CFA, region: Rect, directions: Sequence[Site], alone: bool = True
) -> _Excess:
    """Compares each sample with four of its colour, a tile away in these directions.

    With `alone`, only what the adjacent samples don't share counts. That cancels most detail.
    """
    y, x = step = cfa.without_events().shape
    top, left, bottom, right = region
    light = light_in(frame, [Rect(top - y - 1, left - x - 1, bottom + y + 1, right + x + 1)])[0]
    within_colour = _less_neighbours(np.log(light.clip(_DIMMEST)), directions, step)
    values = (
        _less_neighbours(within_colour, _STRAIGHT, (1, 1)) if alone else within_colour[1:-1, 1:-1]
    )
    own = light[y + 1 : -y - 1, x + 1 : -x - 1]
    usable = (own > _DIMMEST) & (own < _BRIGHTEST)
    if cfa.events:
        usable &= ~cfa.shifted(top, left).holes(*region.shape)
    if frame.metadata.defects is not None:
        usable &= ~frame.metadata.defects[region.slices()]
    squares = np.square(values) * usable
    around = cv2.blur(squares, (_WINDOW, _WINDOW)) - squares / _WINDOW**2
    return _Excess(region, values, usable / (around + _LEAST_VARIANCE))


def _less_neighbours(values: Floats, directions: Sequence[Site], step: Site) -> Floats:
    """Each value less the median of four others, leaving out a border of `step`."""
    (height, width), (y, x) = values.shape, step
    own, a, b, c, d = (
        values[y + down * y : height - y + down * y, x + across * x : width - x + across * x]
        for down, across in ((0, 0), *directions)
    )
    middle = np.maximum(np.minimum(a, b), np.minimum(c, d))
    middle += np.minimum(np.maximum(a, b), np.maximum(c, d))
    return np.asarray(own - middle / 2)


def _period(patches: Sequence[_Excess], step: Site) -> Site:
    """The smallest multiple of `step` over which the excess repeats best.

    The autocorrelation, summed over a period's lattice of lags, is the energy that would remain
    after folding the patches onto one tile. So one transform scores every period.
    """
    shape = patches[0].region.shape
    reach = [min(_LONGEST_PERIOD, size // 2) for size in shape]
    padded = [cv2.getOptimalDFTSize(size + lag) for size, lag in zip(shape, reach, strict=True)]
    spectra = (np.fft.rfft2(patch.values * patch.weights, padded) for patch in patches)
    power = np.sum([spectrum.real**2 + spectrum.imag**2 for spectrum in spectra], axis=0)
    lags = [np.arange(-(n // s) * s, n + 1, s) for n, s in zip(reach, step, strict=True)]
    products = np.fft.irfft2(power, padded)[np.ix_(*lags)]
    correlation = products / max(products.max(), 1e-9)
    pairs = np.outer(*(1 - np.abs(lag) / size for lag, size in zip(lags, shape, strict=True)))
    # Across the shortest lags, the scene and the prediction correlate by themselves.
    far = np.logical_or.outer(*(np.abs(lag) > 2 * s for lag, s in zip(lags, step, strict=True)))

    periods = [lag[lag > 0] for lag in lags]
    down, across = (1.0 * (lag % p[:, None] == 0) for lag, p in zip(lags, periods, strict=True))
    total, count = (down @ (part * far) @ across.T for part in (correlation, pairs))
    error = np.sqrt(2 / (count.clip(1e-9) * len(patches) * shape[0] * shape[1]))
    score = total / count.clip(1e-9) - _PERIOD_SIGMAS * error
    sites = np.where(score >= score.max() - 0.05 * abs(score.max()), np.outer(*periods), np.inf)
    row, column = np.unravel_index(sites.argmin(), sites.shape)
    return int(periods[0][row]), int(periods[1][column])


def _by_site(patches: Sequence[_Excess], period: Site) -> tuple[Floats, Floats, Mask]:
    """The excess's mean and deviation at each site of a tile, and where the mean is no chance."""
    sums = np.zeros((4, *period), np.float32)
    for region, values, weights in patches:
        margins = [(region[a] % period[a], -region[a + 2] % period[a]) for a in range(2)]
        terms = (weights**2, weights, weights * values, weights * values**2)
        for total, term in zip(sums, terms, strict=True):
            whole = np.pad(term, margins)
            rows = whole.reshape(-1, period[0], whole.shape[1]).sum(axis=0)
            total += rows.reshape(period[0], -1, period[1]).sum(axis=1)
    weight = sums[1]
    repeats = weight**2 / sums[0].clip(1e-9)  # fewer than the samples, if a few outweigh the rest
    mean, square = sums[2:] / weight.clip(1e-9)
    certain = (repeats >= _FEWEST_REPEATS) & (mean**2 * weight > _SITE_SIGMAS**2)
    return mean, np.sqrt((square - mean**2).clip(0)), certain


def _is_drawn(gains: Floats, excess: Floats, colours: NDArray[np.uint8]) -> bool:
    """A chart's lines and dots cross colours. Focus pixels lie alone, in pairs or in one cell."""
    shifts = [*_DIAGONAL, *_STRAIGHT]
    alike = np.array([np.roll(excess, s, (0, 1)) * gains > gains**2 / 2 for s in shifts])
    other_colour = np.array([np.roll(colours, s, (0, 1)) != colours for s in shifts])
    drawn = (alike.sum(axis=0) > 1) & (alike & other_colour).any(axis=0)
    return bool(3 * np.count_nonzero(drawn) > np.count_nonzero(gains))


def _extent(frame: Frame, cfa: CFA, inner: Rect, tile: Floats) -> Rect:
    """The part of the frame that the grid covers, from a cross through its centre."""
    height, width = frame.bounds.shape
    strips = (
        Rect(0, width // 2 - _HALF_STRIP, height, width // 2 + _HALF_STRIP),
        Rect(height // 2 - _HALF_STRIP, 0, height // 2 + _HALF_STRIP, width),
    )
    outside = []
    for axis, strip in enumerate(strips):
        region, values, weights = _excess(frame, cfa, strip.intersection(inner), _DIAGONAL)
        gains = repeat_tile(np.roll(tile, (-region.top, -region.left), (0, 1)), *region.shape)
        # Negative along a line whose sites show less than a third of the grid's gain.
        votes = (weights * gains * (values - gains / 3)).sum(axis=1 - axis)
        for running in (votes.cumsum(), votes[::-1].cumsum()):
            absent = running.min() < -_ABSENCE_EVIDENCE
            outside.append(region[axis] + int(running.argmin()) + 1 if absent else 0)
    return Rect(outside[0], outside[2], height - outside[1], width - outside[3])
