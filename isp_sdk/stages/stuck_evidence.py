"""How strongly its surroundings say that a sample is stuck. All values are gamma-encoded."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from isp_sdk.cfa import CFA
from isp_sdk.pipeline.stage import Samples
from isp_sdk.runtime.linear import block_shape, covariance_of
from isp_sdk.runtime.wiener import Patch
from isp_sdk.simd import helper, kernel

Sites = NDArray[np.intp]

_REACH = 3  # of a prediction
_AROUND = 2  # the neighbours whose own predictability sets the scale
_PEERS = 6  # the nearest samples of a pixel's own colour
_PEER_REACH = 4

BLACK, WHITE = 0.004, 0.996
_ALIKE = 0.016
_LEAST_GAP = 0.15  # from its peers, for a sample that is neither black nor white
_GLOW = 0.25
_CROWD = 3


class Tables(NamedTuple):
    """For each site of the pattern."""

    weights: Samples
    peers: Sites
    holes: NDArray[np.bool_]
    period: tuple[int, int]


def margin_for(cfa: CFA) -> int:
    """The farthest that a verdict looks."""
    return max(_REACH + _AROUND, 1 + max(block_shape(cfa.without_events())))


@lru_cache(maxsize=32)
def tables_for(cfa: CFA, camera: bool) -> Tables:
    side = 2 * _REACH + 1
    weights = np.zeros((*cfa.shape, side, side), np.float32)
    peers = np.zeros((*cfa.shape, _PEERS, 2), np.intp)
    offsets = np.indices((2 * _PEER_REACH + 1,) * 2).reshape(2, -1).T - _PEER_REACH
    offsets = offsets[np.argsort((offsets**2).sum(axis=1), kind="stable")][1:]
    colours, holes = cfa.colours(*cfa.shape), cfa.holes(*cfa.shape)
    for site in np.ndindex(*cfa.shape):
        patch = Patch(covariance_of(camera), cfa.shifted(*site), (1, 1), _REACH, blind=True)
        weights[site] = patch.estimator(channels=1)[0].reshape(side, side)
        others = tuple(((offsets + site) % cfa.shape).T)
        # With no peer in reach these stay (0, 0), and the sample is never a suspect.
        peers[site] = np.resize(
            offsets[(colours[others] == colours[site]) & ~holes[others]], (_PEERS, 2)
        )
    return Tables(weights, peers, holes.copy(), block_shape(cfa.without_events()))


@kernel
def mark_suspects(mosaic: Samples, tables: Tables, margin: int, marks: NDArray[np.bool_]) -> None:
    """Samples that are nearly alone at black or white, or far from all their peers."""
    rows, columns = tables.holes.shape
    for y in range(margin, mosaic.shape[0] - margin):
        for phase in range(margin, margin + columns):
            if tables.holes[y % rows, phase % columns]:
                continue
            peers = tables.peers[y % rows, phase % columns]
            line, nearest = mosaic[y], mosaic[y + peers[0, 0]]
            for x in range(phase, mosaic.shape[1] - margin, columns):
                value = line[np.uintp(x)]
                railed = not BLACK < value < WHITE
                if not railed and abs(value - nearest[np.uintp(x + peers[0, 1])]) < _LEAST_GAP:
                    continue
                alike = dipping = 0
                for peer in range(_PEERS):
                    other = mosaic[y + peers[peer, 0], x + peers[peer, 1]]
                    alike += abs(value - other) < (_ALIKE if railed else _LEAST_GAP)
                    dipping += other <= BLACK
                # Noise takes half of a black area's samples under black, each by its own amount.
                noise = value <= BLACK and dipping >= 3
                marks[y, x] = alike < (3 if railed else 1) and not noise


@kernel
def first_guesses(mosaic: Samples, tables: Tables, sites: Sites, out: Samples) -> None:
    """Suspects in a crowd, as on a black line, keep their value until there is more evidence."""
    for index in range(len(sites)):
        y, x = sites[index, 0], sites[index, 1]
        alone = _company(mosaic, tables, y, x) <= _CROWD
        out[index] = _typical(mosaic, tables, y, x) if alone else mosaic[y, x]


@kernel
def weigh(
    stored: Samples,
    cleaned: Samples,
    tables: Tables,
    sites: Sites,
    predictions: Samples,
    log_odds: Samples,
) -> None:
    """Each suspect's prediction, and the odds that it is stuck on a sensor where 0.7% are.

    `cleaned` has the likely ones replaced, so that two near each other can't hide one another.
    """
    for index in range(len(sites)):
        y, x = sites[index, 0], sites[index, 1]
        value, prediction = stored[y, x], _predicted(cleaned, tables, y, x)
        predictions[index] = min(max(prediction, 0.0), 1.0)
        surprise, usual = (
            abs(value - prediction),
            _usual_surprise(cleaned, tables, y, x, prediction),
        )
        # A logistic fit on the training photos, weighted by what a wrong verdict costs.
        odds = (
            3.5 * np.log(surprise + 0.004)
            - 3 * np.log(usual + 0.004)
            - 1.1 * np.log(_company(stored, tables, y, x))
        )
        odds += (3 if value >= WHITE else 0) - 2.6
        log_odds[index] = -np.inf if _glows(cleaned, tables, y, x, value) else odds


@helper
def _is_hole(tables: Tables, y: int, x: int) -> bool:
    return bool(tables.holes[y % tables.holes.shape[0], x % tables.holes.shape[1]])


@helper
def _company(mosaic: Samples, tables: Tables, y: int, x: int) -> int:
    """The samples nearby that have this one's value, itself included."""
    count = 0
    for row in range(y - _PEER_REACH, y + _PEER_REACH + 1):
        for column in range(x - _PEER_REACH, x + _PEER_REACH + 1):
            if abs(mosaic[row, column] - mosaic[y, x]) < _ALIKE and not _is_hole(
                tables, row, column
            ):
                count += 1
    return count


@helper
def _predicted(mosaic: Samples, tables: Tables, y: int, x: int) -> float:
    weights, total = tables.weights[y % tables.holes.shape[0], x % tables.holes.shape[1]], 0.0
    for row in range(2 * _REACH + 1):
        line, partial = mosaic[y + row - _REACH][x - _REACH :], np.float32(0)
        for column in range(2 * _REACH + 1):
            partial += weights[row, column] * line[column]
        total += float(partial)
    return total


@helper
def _usual_surprise(mosaic: Samples, tables: Tables, y: int, x: int, prediction: float) -> float:
    """How far the neighbours lie from their own predictions, if the suspect holds its own."""
    rows, columns = tables.holes.shape
    total, count = 0.0, 1e-9
    for row in range(y - _AROUND, y + _AROUND + 1):
        for column in range(x - _AROUND, x + _AROUND + 1):
            if (row != y or column != x) and not _is_hole(tables, row, column):
                share = tables.weights[
                    row % rows, column % columns, _REACH + y - row, _REACH + x - column
                ]
                expected = _predicted(mosaic, tables, row, column) + share * (
                    prediction - mosaic[y, x]
                )
                weight = 1 / ((row - y) ** 2 + (column - x) ** 2)
                total, count = total + weight * abs(mosaic[row, column] - expected), count + weight
    return total / count


@helper
def _typical(mosaic: Samples, tables: Tables, y: int, x: int) -> float:
    """The mean of a pixel's peers, less their brightest and their darkest."""
    peers = tables.peers[y % tables.holes.shape[0], x % tables.holes.shape[1]]
    total, lowest, highest = 0.0, np.inf, -np.inf
    for peer in range(_PEERS):
        value = mosaic[y + peers[peer, 0], x + peers[peer, 1]]
        total, lowest, highest = total + value, min(lowest, value), max(highest, value)
    return (total - lowest - highest) / (_PEERS - 2)


@helper
def _rise(mosaic: Samples, tables: Tables, y: int, x: int) -> float:
    """Above the brightest of the same sites in the tiles around; an edge or a line gives none."""
    rows, columns = tables.period
    if _is_hole(tables, y, x):
        return 0.0
    across = max(mosaic[y, x - columns], mosaic[y, x + columns])
    return float(mosaic[y, x] - max(across, mosaic[y - rows, x], mosaic[y + rows, x]))


@helper
def _glows(mosaic: Samples, tables: Tables, y: int, x: int, value: float) -> bool:
    """A lens spreads a star or a glint over its neighbours, both across and down."""
    across = max(_rise(mosaic, tables, y, x - 1), _rise(mosaic, tables, y, x + 1))
    down = max(_rise(mosaic, tables, y - 1, x), _rise(mosaic, tables, y + 1, x))
    rise = value - _typical(mosaic, tables, y, x)
    return rise > _LEAST_GAP and min(across, down) > _GLOW * rise
