"""Follows points through the exposure, and groups those that move together."""

from typing import Any, NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from isp_sdk.filters.deblur.scatter import Floats, Places
from isp_sdk.filters.deblur.video import TIMES, SiteVideo

_SPACING = 10  # pixels, at least
_MOST_POINTS = 400
_FEWEST_POINTS = 5
_FOLLOWED = [0, 3, 6, 9, 12, 15, 18, 21, 23]  # of TIMES
_DEGREE = 4


class Tracks(NamedTuple):
    starts: Floats
    """Points × 2: x and y in the middle of the exposure."""
    shifts: Floats
    """Points × instants × 2."""

    def keeping(self, chosen: NDArray[np.bool_]) -> "Tracks":
        return Tracks(self.starts[chosen], self.shifts[chosen])


def follow_points(video: SiteVideo) -> Tracks:
    """Lucas-Kanade at half size, wherever the scene changed, from mid-exposure outwards."""
    moving = video.activity > 0.9
    spacing = max(_SPACING, int(np.sqrt(moving.sum() / _MOST_POINTS)))
    grid = np.argwhere(moving[spacing // 2 :: spacing, spacing // 2 :: spacing])[:, ::-1]
    starts = np.ascontiguousarray(grid * spacing + spacing // 2, np.float32)
    shifts = np.zeros((len(starts), len(_FOLLOWED), 2), np.float32)
    if len(starts) < _FEWEST_POINTS:
        return Tracks(starts, shifts)
    frames, middle = _half_size_frames(video), len(_FOLLOWED) // 2
    for way in (-1, 1):
        for index in range(middle + way, len(frames) if way > 0 else -1, way):
            first = index == middle + way
            guess = 0 if first else 2 * shifts[:, index - way] - shifts[:, index - 2 * way]
            found = cv2.calcOpticalFlowPyrLK(
                frames[middle],
                frames[index],
                starts / 2,
                (starts + guess) / 2,
                winSize=(16, 16),
                maxLevel=2 if first else 0,
                criteria=(cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 8, 0.03),
                flags=cv2.OPTFLOW_USE_INITIAL_FLOW,
                minEigThreshold=1e-6,
            )[0]
            shifts[:, index] = 2 * found - starts
    return Tracks(starts, shifts)


def _half_size_frames(video: SiteVideo) -> list[NDArray[Any]]:
    y, x = (line.astype(np.float32) / 2 for line in video.sites)
    places = Places(x, y, tuple(side // 2 + 1 for side in video.shape))
    light = video.log_light[_FOLLOWED] - video.log_light.min()
    light *= 255 / max(light.max(), 1)
    return [cv2.convertScaleAbs(places.mean(frame, np.ones_like(frame), 0.8)) for frame in light]


def largest_group(tracks: Tracks) -> tuple[NDArray[Any], NDArray[np.bool_]] | None:
    """The affine motion that most tracks share, and which they are.

    The motion is terms × 2 × 3: the shift of a point (x, y, 1), as a polynomial in time.
    """
    if len(tracks.starts) < _FEWEST_POINTS:
        return None
    paths = tracks.shifts.reshape(len(tracks.starts), -1)
    tolerances = 0.35 + 0.12 * np.sqrt(np.square(paths).mean(axis=1))

    def votes_for(predicted: Floats) -> Floats:
        distances = np.square(paths - predicted).mean(axis=-1) / tolerances**2
        return np.asarray(np.maximum(1 - distances, 0))

    votes = votes_for(paths[:: len(paths) // 60 + 1, None])
    weights = votes[votes.sum(axis=1).argmax()]
    centre = np.average(tracks.starts, axis=0, weights=weights)
    terms = np.column_stack([tracks.starts - centre, np.ones(len(paths))])
    stiffness = np.diag([2e4, 2e4, 1e-6])  # a few points close together can't tell a roll
    for _ in range(3):
        weighted = terms.T * weights
        fit = np.linalg.solve(weighted @ terms + stiffness, weighted @ paths)
        weights = votes_for(terms @ fit)
    if np.count_nonzero(weights) < _FEWEST_POINTS:
        return None
    fit[2] -= centre @ fit[:2]
    by_instant = fit.T.reshape(len(_FOLLOWED), 6)
    curves = np.polynomial.polynomial.polyfit(TIMES[_FOLLOWED], by_instant, _DEGREE)
    return curves.reshape(-1, 2, 3), weights > 0
