"""Follows points through the exposure, and groups those that move together."""

from typing import Any, NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from isp_sdk.filters.deblur.maps import Floats
from isp_sdk.filters.deblur.video import Clip

_SPACING = 10  # pixels, at least
_MOST_POINTS = 220
_FEWEST_POINTS = 5
_WINDOW = 20  # pixels of a map
_GUESSES = 120
_DEGREE = 4


class Tracks(NamedTuple):
    starts: Floats
    """Points × 2: x and y in the middle of the exposure."""
    shifts: Floats
    """Points × instants × 2."""
    certainty: Floats
    """Points × 2 × 2: 1 across an edge, and little along it, where a track can slide."""

    def keeping(self, chosen: NDArray[np.bool_]) -> "Tracks":
        return Tracks(*(part[chosen] for part in self))


def follow_points(clip: Clip, moving: NDArray[np.bool_]) -> Tracks:
    """Lucas-Kanade at half size, wherever the scene changed, from mid-exposure outwards."""
    frames, middle = clip.frames, len(clip.frames) // 2
    spacing = max(_SPACING // 2, int(np.sqrt(moving.sum() / _MOST_POINTS)))
    grid = np.argwhere(moving[spacing // 2 :: spacing, spacing // 2 :: spacing])[:, ::-1]
    starts = np.ascontiguousarray(2 * (grid * spacing + spacing // 2), np.float32)
    shifts = np.zeros((len(starts), len(frames), 2), np.float32)
    if len(starts) < _FEWEST_POINTS:
        return Tracks(starts, shifts, np.zeros((len(starts), 2, 2)))
    for way in (-1, 1):
        for index in range(middle + way, len(frames) if way > 0 else -1, way):
            first = index == middle + way
            guess = 0 if first else 2 * shifts[:, index - way] - shifts[:, index - 2 * way]
            found = cv2.calcOpticalFlowPyrLK(
                frames[middle],
                frames[index],
                starts / 2,
                (starts + guess) / 2,
                winSize=(_WINDOW, _WINDOW),
                maxLevel=int(first),
                criteria=(cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 8, 0.03),
                flags=cv2.OPTFLOW_USE_INITIAL_FLOW,
                minEigThreshold=1e-6,
            )[0]
            shifts[:, index] = 2 * found - starts
    return Tracks(starts, shifts, _certainty(frames[middle], starts // 2))


def _certainty(frame: NDArray[Any], points: Floats) -> Floats:
    x, y = points.astype(np.intp).T
    across, down = (cv2.Sobel(frame, cv2.CV_32F, order, 1 - order) for order in (1, 0))
    products = [cv2.blur(each, (16, 16))[y, x] for each in (across**2, across * down, down**2)]
    strengths, axes = np.linalg.eigh(np.array(products)[[[0, 1], [1, 2]]].transpose(2, 0, 1))
    shares = (2 * strengths / (strengths[:, 1:] + 1e-6)) ** 2
    return np.asarray(axes * shares.clip(0.01, 1)[:, None] @ axes.transpose(0, 2, 1))


def largest_group(tracks: Tracks, times: Floats) -> tuple[NDArray[Any], NDArray[np.bool_]] | None:
    """The affine motion that most tracks share, and which they are.

    The motion is terms × 2 × 3: the shift of a point (x, y, 1), as a polynomial in time.
    """
    if len(tracks.starts) < _FEWEST_POINTS:
        return None
    shifts, certainty = tracks.shifts.astype(np.float64), tracks.certainty
    pulls = shifts @ certainty
    lengths = np.einsum("pti,pti->p", pulls, shifts)
    tolerances = 2 * len(times) * (0.35 + 0.12 * np.sqrt(lengths / (2 * len(times)))) ** 2

    # Two edges tell a shift, so each guess comes from a pair of tracks.
    first = np.linspace(0, len(shifts) - 1, _GUESSES).astype(np.intp)
    second = (first + np.resize([0, 1, len(shifts) // 7, len(shifts) // 3], _GUESSES)) % len(shifts)
    guesses = (pulls[first] + pulls[second]) @ np.linalg.inv(certainty[first] + certainty[second])
    distances = lengths - 2 * guesses.reshape(_GUESSES, -1) @ pulls.reshape(len(pulls), -1).T
    distances += (guesses.transpose(0, 2, 1) @ guesses).reshape(-1, 4) @ certainty.reshape(-1, 4).T
    votes = np.maximum(1 - distances / tolerances, 0)
    weights = votes[votes.sum(axis=1).argmax()]
    if not weights.any():
        return None

    centre = np.average(tracks.starts, axis=0, weights=weights)
    terms = np.column_stack([tracks.starts - centre, np.ones(len(shifts))])
    stiffness = np.diag([2e4, 2e4, 1e-6] * 2)  # points close together can't tell a roll
    for _ in range(3):
        weighted = terms * weights[:, None]
        products = weighted[:, :, None] * terms[:, None]
        normal = np.tensordot(certainty, products, (0, 0)).transpose(0, 2, 1, 3)
        wanted = np.tensordot(pulls, weighted, (0, 0)).reshape(len(times), 6)
        fit = np.linalg.solve(normal.reshape(6, 6) + stiffness, wanted.T).T.reshape(-1, 2, 3)
        errors = shifts - np.tensordot(terms, fit, (1, 2))
        distances = np.einsum("pti,pti->p", errors @ certainty, errors)
        weights = np.maximum(1 - distances / tolerances, 0)
    if np.count_nonzero(weights) < _FEWEST_POINTS:
        return None
    fit[..., 2] -= fit[..., :2] @ centre
    by_instant = fit.reshape(len(times), 6)
    curves = np.polynomial.polynomial.polyfit(times, by_instant, _DEGREE)
    return curves.reshape(-1, 2, 3), weights > 0
