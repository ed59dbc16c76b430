"""What a sample's neighbours predict, under each of several guesses at the scene around it.

A guess is a variogram: an edge in one direction, or plain texture, with little or much change of
colour.
"""

import json
import math
from functools import cache, lru_cache
from importlib.resources import files
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from isp_sdk.core.cfa import CFA
from isp_sdk.core.frame import Samples

REACH = 3
WIDE_REACH = 6  # of the search for more samples that are black or white
PEERS = 6

_SQUARE = np.indices((2 * REACH + 1,) * 2).reshape(2, -1).T - REACH
OFFSETS = np.array(sorted(_SQUARE.tolist(), key=lambda offset: math.hypot(*offset))[1:37], np.intp)
"""Nearest first: up, left, right and down lead."""

_DIRECTIONS, _TEXTURES = 14, 4
GUESSES = 2 * _DIRECTIONS + _TEXTURES


class Scenes(NamedTuple):
    """The constants of the guesses. Chromas are relative to the change of brightness."""

    blur: float
    edge_roughness: float
    colour_roughness: float
    texture_roughness: float
    edge_length: float
    colour_length: float
    grey_edge_chroma: float
    coloured_edge_chroma: float
    grey_texture_chroma: float
    coloured_texture_chroma: float
    texture_prior: float
    near_noise: float
    far_noise: float
    """Far neighbours are trusted less, as if they were noisier."""
    temper: float
    """Under 1, since neighbours are less independent than any one guess has it."""


class Fit(NamedTuple):
    scenes: Scenes
    weights: Samples
    """(features + 1, units): a hidden layer, and then the output's weights."""


@cache
def shipped_fit() -> Fit:
    """From benchmarks/fit_stuck_pixels.py."""
    stored = json.loads((files(__package__) / "fit.json").read_bytes())
    return Fit(Scenes(**stored["scenes"]), np.array(stored["weights"], np.float32))


class Tables(NamedTuple):
    """For each site of the pattern. The guesses lie along the last axis."""

    colours: NDArray[np.int8]
    """Of each neighbour and then of the site itself; 3 at an event site, or without peers."""
    peers: NDArray[np.intp]
    """The nearest neighbours of its own colour, as indices into `OFFSETS`."""
    weights: Samples
    precisions: Samples
    """The lower triangle, of which all but the diagonal is doubled."""
    variances: Samples
    log_priors: Samples
    measured: NDArray[np.bool_]
    """Where there is no event site, in the pattern with `WIDE_REACH` more on every side."""
    temper: float


def _variograms(scenes: Scenes) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Of brightness, and within one colour: (guesses, points, points), the site itself last."""
    points = np.vstack([OFFSETS, (0, 0)])
    dy, dx = np.moveaxis(points[:, None] - points, 2, 0)
    angles = (np.pi / _DIRECTIONS * np.arange(_DIRECTIONS))[:, None, None]
    across = np.square(dy * np.cos(angles) + dx * np.sin(angles))
    along = dy**2 + dx**2 - across

    def variogram(length: float, roughness: float) -> NDArray[np.float64]:
        return np.asarray((across + along / length + scenes.blur) ** (1 / (1 + roughness)))

    edges = variogram(scenes.edge_length, scenes.edge_roughness)
    colour_edges = variogram(scenes.colour_length, scenes.colour_roughness)
    texture = variogram(1, scenes.texture_roughness)[:1]
    chromas = np.geomspace(scenes.grey_texture_chroma, scenes.coloured_texture_chroma, _TEXTURES)
    noise = np.diag(scenes.near_noise + scenes.far_noise * np.square(points).sum(axis=1))
    return np.vstack([edges] * 2 + [texture] * _TEXTURES) - noise, np.vstack(
        [
            scenes.grey_edge_chroma * colour_edges,
            scenes.coloured_edge_chroma * colour_edges,
            chromas[:, None, None] * texture,
        ]
    )


@lru_cache(maxsize=8)
def tables_for(cfa: CFA, scenes: Scenes) -> Tables:
    count, (brightness, chroma) = len(OFFSETS), _variograms(scenes)
    lower, pattern = np.tril_indices(count), cfa.colours(*cfa.shape).copy()
    pattern[cfa.holes(*cfa.shape)] = 3
    tables = Tables(
        np.full((*cfa.shape, count + 1), 3, np.int8),
        np.zeros((*cfa.shape, PEERS), np.intp),
        np.zeros((*cfa.shape, count, GUESSES), np.float32),
        np.zeros((*cfa.shape, len(lower[0]), GUESSES), np.float32),
        np.zeros((*cfa.shape, GUESSES), np.float32),
        np.zeros((*cfa.shape, GUESSES), np.float32),
        np.pad(pattern < 3, WIDE_REACH, "wrap"),
        float(scenes.temper),
    )
    for site in np.ndindex(*cfa.shape):
        colours = pattern[tuple(((np.vstack([OFFSETS, (0, 0)]) + site) % cfa.shape).T)]
        peers = np.flatnonzero(colours[:-1] == colours[-1])
        if colours[-1] == 3 or not peers.size:
            continue
        tables.colours[site], tables.peers[site] = colours, np.resize(peers, PEERS)
        # Each colour's level is all but free. Event sites stand alone, and hold 0.
        same, measured = colours[:, None] == colours, np.outer(colours < 3, colours < 3)
        covariance = np.where(measured, same * (1000 - chroma) - brightness, np.eye(count + 1))
        joint = np.linalg.inv(covariance)
        variance = 1 / joint[:, -1, -1]
        weights = -joint[:, -1, :-1] * variance[:, None]
        precision = joint[:, :-1, :-1] + joint[:, :-1, -1:] * weights[:, None]
        log_prior = -scenes.temper / 2 * (np.linalg.slogdet(covariance)[1] - np.log(variance))
        log_prior[-_TEXTURES:] += np.log(scenes.texture_prior)
        tables.weights[site], tables.variances[site] = weights.T, variance
        tables.precisions[site] = (precision * (2 - np.eye(count)))[:, *lower].T
        tables.log_priors[site] = log_prior
    return tables
