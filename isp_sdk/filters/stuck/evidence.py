"""How strongly its surroundings say that a suspect is stuck, and what it should have been."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from isp_sdk.core.frame import Samples
from isp_sdk.filters.stuck.model import OFFSETS, PEERS, WIDE_REACH, Tables
from isp_sdk.filters.stuck.screen import BLACK, WHITE, Pair, are_fellows, neighbour
from isp_sdk.kernels.simd import (
    LANES,
    Vector,
    exp,
    floats,
    helper,
    if_at_least,
    kernel,
    lane_max,
    lane_sum,
    load,
    log,
    maximum,
    multiply_add,
    store,
)

Sites = NDArray[np.int32]

_COUNT = len(OFFSETS)
_RING = 12  # from this neighbour on, a star's glow has faded
_LEAST_RISE = 0.12
_DARK, _BRIGHT = np.float32(0.02), np.float32(0.7)
_QUIETEST = 0.005**2  # about an 8-bit code
# Samples are weighed in a gamma encoding whose toe is soft enough to leave noise its shape.
_TOE, _GAMMA = 0.004, 2.4
_TOE_SLOPE = _TOE ** (1 / _GAMMA - 1) / _GAMMA


class Surroundings(NamedTuple):
    """Of each suspect, as stored. Its fellows are the samples that are black or white with it."""

    value: Samples
    typical: Samples
    """The mean of its peers. This and the next two leave out fellows, which may be stuck too."""
    gap: Samples
    """To the peer that is most like it."""
    nearest: Samples
    """The same, to the eight adjacent samples of any colour."""
    company: Samples
    """How many neighbours are fellows; near ones count more."""
    kin: Samples
    """The same, among those of its own colour."""
    glow: Samples
    """The share of its rise that its neighbours have, as a lens gives them around a star."""
    crowd: Samples
    """Fellows in a wider square: a scene's come in crowds, and stuck ones alone."""
    line: Samples
    """The same, in its row or its column."""
    near_crowd: Samples
    near_line: Samples
    """The last two again, with samples that are merely dark or bright."""

    @classmethod
    def empty(cls, suspects: int) -> "Surroundings":
        return cls(*np.empty((len(cls._fields), suspects), np.float32))


def decoded(values: Samples) -> Samples:
    """No darker than black, and no brighter than white."""
    return np.asarray((values.clip(0) ** _GAMMA - _TOE).clip(0, 1))


def scratch() -> Samples:
    return np.zeros(4 * LANES, np.float32)


@helper
def _gather(mosaic: Samples, y: int, x: int, period: Pair, patch: Samples) -> None:
    """The neighbours, and then the sample itself."""
    for index in range(_COUNT):
        patch[index] = neighbour(mosaic, y, x, index, period)
    patch[_COUNT] = mosaic[y, x]


@helper
def _encode(patch: Samples) -> None:
    for start in range(0, _COUNT + 1, LANES):
        light = load(patch, (start,))
        curved = exp(log(maximum(light, 0.0) + _TOE) * (1 / _GAMMA))
        store(patch, (start,), curved + if_at_least(light, 0.0, 0.0, light * _TOE_SLOPE))


@kernel
def survey(
    mosaic: Samples,
    tables: Tables,
    phase: Pair,
    period: Pair,
    sites: Sites,
    patch: Samples,
    out: Surroundings,
) -> None:
    rows, columns, _ = tables.colours.shape
    for suspect in range(len(sites)):
        y, x = sites[suspect, 0], sites[suspect, 1]
        site = (y + phase[0]) % rows, (x + phase[1]) % columns
        colours, peers = tables.colours[site], tables.peers[site]
        _gather(mosaic, y, x, period, patch)
        stored, fellows, company, kin = patch[_COUNT], 0, 0.0, 0.0
        for index in range(_COUNT):
            if colours[index] < 3 and are_fellows(stored, patch[index]):
                weight, fellows = 1.0 if index < 8 else 0.4, fellows | 1 << index
                company, kin = company + weight, kin + weight * (colours[index] == colours[_COUNT])
        _encode(patch)
        value, total, count, gap, nearest = patch[_COUNT], 0.0, 0, 1.0, 1.0
        for peer in range(PEERS):
            if not fellows >> peers[peer] & 1:
                other = patch[peers[peer]]
                total, count, gap = total + other, count + 1, min(gap, abs(value - other))
        for index in range(8):
            if colours[index] < 3 and not fellows >> index & 1:
                nearest = min(nearest, abs(value - patch[index]))
        typical = total / count if count else value
        down = max(_rise(patch, colours, 0), _rise(patch, colours, 3))
        across = max(_rise(patch, colours, 1), _rise(patch, colours, 2))
        out.glow[suspect] = min(down, across) / max(value - typical, _LEAST_RISE)
        out.value[suspect], out.typical[suspect] = value, typical
        out.gap[suspect], out.nearest[suspect] = gap, nearest
        out.company[suspect], out.kin[suspect] = company, kin

        bright = value > typical
        exact, near = (WHITE, _BRIGHT) if bright else (BLACK, _DARK)
        place = (y, x), site, tables.measured
        out.crowd[suspect], out.line[suspect] = _beyond(mosaic, place, exact, bright)
        out.near_crowd[suspect], out.near_line[suspect] = _beyond(mosaic, place, near, bright)


@helper
def _beyond(
    mosaic: Samples, place: tuple[Pair, Pair, NDArray[np.bool_]], limit: np.float32, above: bool
) -> Pair:
    """Counts the others at or past a limit: in the square, and in the fuller of row and column."""
    (y, x), (row, column), measured = place
    sign = np.float32(1 if above else -1)
    first, stop = max(-WIDE_REACH, -x), min(WIDE_REACH + 1, mosaic.shape[1] - x)
    total = across = down = 0
    for dy in range(max(-WIDE_REACH, -y), min(WIDE_REACH + 1, len(mosaic) - y)):
        line, mask, count = mosaic[y + dy], measured[row + WIDE_REACH + dy], 0
        for dx in range(first, stop):
            past = sign * line[np.uintp(x + dx)] >= sign * limit
            count += past & mask[np.uintp(column + WIDE_REACH + dx)]
        down += (sign * line[x] >= sign * limit) & mask[column + WIDE_REACH]
        total, across = total + count, across if dy else count
    own = int(sign * mosaic[y, x] >= sign * limit)
    return total - own, max(across, down) - own


@helper
def _rise(patch: Samples, colours: NDArray[np.int8], index: int) -> float:
    """Above its colour further out, by more than that varies, so edges and texture give none."""
    brightest, high, low, darkest = -np.inf, -np.inf, np.inf, np.inf
    for other in range(_RING, _COUNT):
        if colours[other] == colours[index]:  # the extremes could be stuck themselves
            brightest, high = max(brightest, patch[other]), max(high, min(brightest, patch[other]))
            darkest, low = min(darkest, patch[other]), min(low, max(darkest, patch[other]))
    if colours[index] == 3 or low == np.inf:
        return 0.0
    return float(patch[index] - high - 2 * abs(high - low))


@kernel
def predict(
    mosaic: Samples,
    tables: Tables,
    phase: Pair,
    period: Pair,
    sites: Sites,
    patch: Samples,
    out: Samples,
) -> None:
    """`out` gets each suspect's prediction, and the deviation to expect of it.

    The guesses at the scene, in two vectors, are blended by how well each explains the neighbours.
    """
    rows, columns, _ = tables.colours.shape
    for suspect in range(len(sites)):
        y, x = sites[suspect, 0], sites[suspect, 1]
        site = (y + phase[0]) % rows, (x + phase[1]) % columns
        _gather(mosaic, y, x, period, patch)
        _encode(patch)
        level, freedom = _centre(patch, tables.colours[site])
        misfit_a, misfit_b = _misfits(patch, tables.precisions[site])
        mean_a, variance_a, score_a = _guesses(patch, tables, site, 0, misfit_a, freedom)
        mean_b, variance_b, score_b = _guesses(patch, tables, site, LANES, misfit_b, freedom)
        best = lane_max(maximum(score_a, score_b))
        a, b = exp(maximum(score_a - best, -20.0)), exp(maximum(score_b - best, -20.0))
        total = lane_sum(a + b)
        mean = lane_sum(a * mean_a + b * mean_b) / total
        variance_a = multiply_add(mean_a - mean, mean_a - mean, variance_a)
        variance_b = multiply_add(mean_b - mean, mean_b - mean, variance_b)
        out[0, suspect] = level + mean
        out[1, suspect] = np.sqrt(lane_sum(a * variance_a + b * variance_b) / total)


@helper
def _centre(patch: Samples, colours: NDArray[np.int8]) -> tuple[np.float32, np.float32]:
    """Takes each colour's mean out. Gives the sample's own, and the degrees of freedom left."""
    sums, counts = patch[3 * LANES :], patch[3 * LANES + 4 :]
    store(sums, (0,), floats(0.0))
    for index in range(_COUNT):
        sums[colours[index]] += patch[index]
        counts[colours[index]] += 1
    for colour in range(3):
        sums[colour] /= max(counts[colour], np.float32(1))
    for index in range(_COUNT):
        patch[index] = patch[index] - sums[colours[index]] if colours[index] < 3 else 0
    return sums[colours[_COUNT]], np.float32(_COUNT - 3 - counts[3])


@helper
def _misfits(patch: Samples, precisions: Samples) -> tuple[Vector, Vector]:
    """Each guess's quadratic form. Both vectors go together, to hide each other's latency."""
    total_a, total_b, start = floats(0.0), floats(0.0), 0
    for row in range(_COUNT):
        a, b = floats(0.0), floats(0.0)
        for column in range(row + 1):
            entry, value = np.uintp(start + column), patch[np.uintp(column)]
            a = multiply_add(load(precisions, (entry, 0)), value, a)
            b = multiply_add(load(precisions, (entry, LANES)), value, b)
        start += row + 1
        total_a = multiply_add(a, patch[row], total_a)
        total_b = multiply_add(b, patch[row], total_b)
    return total_a, total_b


@helper
def _guesses(
    patch: Samples, tables: Tables, site: Pair, first: int, misfit: Vector, freedom: np.float32
) -> tuple[Vector, Vector, Vector]:
    """Predictions, their variances and their log weights. The scene's contrast is left free."""
    weights, mean = tables.weights[site], floats(0.0)
    for row in range(_COUNT):
        mean = multiply_add(load(weights, (row, first)), patch[row], mean)
    misfit = maximum(misfit, 0.0) + _QUIETEST
    score = load(tables.log_priors[site], (first,)) - log(misfit) * (tables.temper / 2 * freedom)
    return mean, load(tables.variances[site], (first,)) * misfit / freedom, score


def features(around: Surroundings, predicted: Samples, railed: NDArray[np.bool_]) -> Samples:
    """(suspects, features), each of about unit size."""
    prediction, deviation = predicted
    distances = (around.value - prediction, around.value - around.typical, deviation)
    counts = (around.crowd, around.line, around.near_crowd, around.near_line)
    columns = [
        *(np.log(np.abs(d) + 0.003) + 2.5 for d in (*distances, around.gap, around.nearest)),
        *(np.log1p(count) for count in (around.company, around.kin, *counts)),
        3 * around.glow.clip(-0.3, 1),
        *(3 * level.clip(-0.2, 1.2) - 1.5 for level in (around.value, prediction)),
        around.value < _TOE ** (1 / _GAMMA) - 0.01,
        around.value > prediction,
        railed,
        np.ones_like(railed),
    ]
    return np.stack(columns, axis=1, dtype=np.float32)


@kernel
def weigh(terms: Samples, weights: Samples, log_odds: Samples) -> None:
    """On a sensor like those of the fit. Not numpy's product, which rounds by the row count."""
    for suspect in range(len(terms)):
        total = floats(0.0)
        for first in range(0, weights.shape[1], LANES):
            hidden = floats(0.0)
            for term in range(terms.shape[1]):
                hidden = multiply_add(load(weights, (term, first)), terms[suspect, term], hidden)
            total = total + maximum(hidden, 0.0) * load(weights, (terms.shape[1], first))
        log_odds[suspect] = lane_sum(total)
