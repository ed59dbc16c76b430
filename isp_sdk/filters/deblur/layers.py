"""Splits a region into layers that each moved in one way, and one that stood still."""

from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from isp_sdk.filters.deblur.flow import SMALLEST_SIDE, flowing_motion
from isp_sdk.filters.deblur.maps import Floats, Lines, by_cell, doubled, local_mean, smooth
from isp_sdk.filters.deblur.motion import Bends, Motion
from isp_sdk.filters.deblur.scatter import (
    STRICTNESS,
    Path,
    Samples,
    compare,
    gather,
    steadiness,
)
from isp_sdk.filters.deblur.tracking import follow_points, largest_group
from isp_sdk.filters.deblur.video import SiteVideo

_MOST_MOTIONS = 3
_LONGEST_PATH = 160  # pixels; tracks that claim more have lost their way
_SMALLEST_AREA = 200  # pixels
_EXPLAINED = 0.12  # the misfit that a right motion leaves
_UNEXPLAINED, _MUCH = 0.2, 0.3  # a misfit, and a share of what moved
_NEAR = 0.35  # of the exposure. Near the wanted instant, a point is least likely to be hidden
_AROUND_TRACKS = 61  # pixels of a map, in which a later motion is tried
_MOST_BENDS = 3
_WORTH_BENDING = 0.19  # pixels. Noise alone suggests less
_SAME_PATH = 2  # pixels
_WORST_COST = 0.9  # where every motion fits worse, the double integral alone is used
_SOFTNESS = 0.03  # of the choice between layers, in cost
_CLEAR_WIN = 0.08
_ANYWHERE = np.ones((0, 0), np.float32)


class _Trial(NamedTuple):
    motion: Motion
    picture: Floats
    """The log light at the wanted instant by the events alone, if all of it moved so."""
    misfit: Floats
    """A map of the share of samples that say that this point moved otherwise."""


@dataclass(frozen=True)
class Layer:
    motion: Motion
    share: Floats
    """Of each pixel, at the wanted instant."""


class Layers:
    """Each site sweeps a line across a layer, so together they sample it at nearly every pixel."""

    def __init__(self, video: SiteVideo) -> None:
        self.video, search = video, _Search(video)
        trials = [*search.motions(), search.still]
        *shares, self.still = _shares([trial.misfit for trial in trials])
        """The share that stood still, or that no motion explains."""
        self.picture: Floats = self.still * search.still.picture
        """The log light at the wanted instant, by the events alone."""
        self.moving: list[Layer] = []
        """The most common first."""
        for trial, share in zip(trials, shares, strict=False):
            if not share.any():
                continue
            self.picture += share * trial.picture
            self._add(Layer(trial.motion, share))
        self.steady = video.at_sites(self.still) * (1 - video.at_sites(search.still.misfit))
        """For each site, how well standing still explains it."""
        self._paths = [
            Path(
                video.sites_near(layer.share[::2, ::2] > 0, layer.motion.reach),
                layer.motion.shifts(video.times),
                video.durations,
            )
            for layer in self.moving
        ]

    def gathered(
        self,
        samples: Samples,
        picture: Floats,
        strictness: float = STRICTNESS,
        only: NDArray[np.bool_] | None = None,
        fine: bool = False,
    ) -> tuple[Floats, Floats]:
        """`gather`'s sums and fits, over the moving layers. `only` marks the sites to take."""
        sums, fits = np.zeros((*picture.shape, 2), np.float32), np.zeros_like(samples.base)
        for layer, path in zip(self.moving, self._paths, strict=True):
            own = path if only is None else path._replace(chosen=path.chosen[only[path.chosen]])
            gather(samples, own, picture, layer.share, strictness, fine, sums, fits)
        return sums, fits

    def unevenness(self) -> Floats:
        """For each pixel: that of the motions there."""
        parts = (layer.motion.unevenness() * by_cell(layer.share) for layer in self.moving)
        cells = sum(parts, np.zeros_like(by_cell(self.still)))
        return np.asarray(cv2.resize(smooth(cells, 1), self.still.shape[::-1]))

    def _add(self, layer: Layer) -> None:
        """Layers whose paths hardly differ are parts of one thing that bends."""
        own = by_cell(layer.share)
        for index, other in enumerate(self.moving):
            if np.vdot(layer.motion.distance(other.motion), own) <= _SAME_PATH * own.sum():
                share = layer.share + other.share
                part = smooth(own, 1) / (smooth(by_cell(share), 1) + np.float32(1e-6))
                self.moving[index] = Layer(other.motion.towards(layer.motion, part), share)
                return
        self.moving.append(layer)


class _Search:
    def __init__(self, video: SiteVideo) -> None:
        self._video, changes = video, video.samples.changes
        self._near = np.exp(-0.5 * np.square((video.times - video.time) / np.float32(_NEAR)))
        self._near *= 24 / len(video.times)
        self._bends = Bends.of(video.times, self._near, video.time)

        plain = np.log(video.blurred) + doubled(video.activity) * video.spread(changes[:, -1])
        steady = np.empty(len(changes), np.float32)
        steadiness(video.samples, self._near / self._near.sum(), steady)
        motion = Motion.affine(np.zeros((1, 2, 3)), video.shape, video.time)
        self.still = _Trial(motion, plain, 1 - video.halved(steady, 2))
        """Its picture is the double integral's."""
        self._found: list[_Trial] = []
        self._still = smooth(self.still.misfit, 1.7)
        self._best: Floats = np.ones_like(self._still)

    def motions(self) -> list[_Trial]:
        """Each is looked for in what the earlier ones don't explain: affine ones, and then flow."""
        video, clip = self._video, self._video.clip()
        tracks, explained = follow_points(clip, video.moving), _EXPLAINED
        for _ in range(_MOST_MOTIONS):
            if not (group := largest_group(tracks, clip.times)):
                break
            (curves, members), (x, y) = group, tracks.starts.astype(np.intp).T // 2
            area = video.moving & (self._best > explained)
            if self._found:
                seeds = np.zeros(area.shape, np.uint8)
                seeds[y[members], x[members]] = 1
                area &= cv2.dilate(seeds, _square(_AROUND_TRACKS)).view(np.bool_)
            if self._keeps(Motion.affine(curves, video.shape, video.time), area) == 1:
                # Fine texture fits no motion well.
                explained = max(explained, 1.4 * float(np.median(self._best[y, x][members])))
            tracks = tracks.keeping(~members & (self._best[y, x] > explained))
        area = video.moving & (np.minimum(self._best, self._still) > _UNEXPLAINED)
        is_rigid = len(self._found) == 1 and area.sum() < _MUCH * video.moving.sum()
        if not is_rigid and min(video.shape) >= SMALLEST_SIDE:
            self._keeps(flowing_motion(clip), video.moving)
        return self._found

    def _keeps(self, motion: Motion, area: NDArray[np.bool_]) -> int:
        """If it is the best somewhere, its number from 1; otherwise 0."""
        video = self._video
        if motion.reach > _LONGEST_PATH * max(video.time, 1 - video.time):
            return 0
        chosen = video.sites_near(area, motion.reach + 8)
        trial = self._bent(motion, chosen[video.enough[chosen]])
        misfit = smooth(trial.misfit, 1.7)
        wins = (misfit < np.minimum(self._best, self._still) - 0.03) & video.moving
        if 4 * np.count_nonzero(wins) < _SMALLEST_AREA:
            return 0
        self._found.append(trial)
        self._best = np.minimum(self._best, misfit)
        return len(self._found)

    def _bent(self, motion: Motion, chosen: Lines) -> _Trial:
        """For as long as that fits these sites clearly better, where they fit at all."""
        trial, normal = self._tried(motion, chosen)
        for _ in range(_MOST_BENDS):
            motion, step = trial.motion.bent(normal, self._bends)
            if step < _WORTH_BENDING:
                break
            bent, normal = self._tried(motion, chosen)
            fitting = self._video.moving & (trial.misfit < 0.3)
            if bent.misfit[fitting].clip(max=0.3).sum() >= 0.94 * trial.misfit[fitting].sum():
                break
            trial = bent
        return trial

    def _tried(self, motion: Motion, chosen: Lines) -> tuple[_Trial, Floats]:
        """Also gives the equations that bend the motion."""
        video, samples, plain = self._video, self._video.samples, self.still.picture
        path = Path(chosen, motion.shifts(video.times), self._near)
        sums = np.zeros((*video.shape, 2), np.float32)
        gather(samples, path, plain, _ANYWHERE, STRICTNESS / 4, False, sums, samples.base.copy())
        picture = plain + local_mean(sums, 0.5, prior=1)
        sums = np.zeros((*video.moving.shape, 2), np.float32)
        normal = np.zeros((*motion.curves.shape[:2], 7), np.float32)
        compare(samples, path, picture, self._bends.values, sums, normal)
        # Where no sample lands, a motion is a little less likely than none.
        fits, count = cv2.split(smooth(sums, 1))
        misfit = (count - fits + 0.02 * (self.still.misfit + 0.05)) / (count + 0.02)
        return _Trial(motion, picture, misfit), normal


def _shares(misfits: list[Floats]) -> list[Floats]:
    """Pictures that add up to 1. Where a flat area fits any motion, its surroundings decide."""
    costs = np.array([each + 0.5 * smooth(each, 5) + 0.25 * smooth(each, 14) for each in misfits])
    costs[-1] = np.minimum(costs[-1], _WORST_COST)
    # A layer costs time wherever it has a share, so a later one needs a clear win nearby.
    for later in range(1, len(costs) - 1):
        wins = costs[later] + _CLEAR_WIN < np.minimum(costs[:later].min(axis=0), costs[-1])
        near = cv2.dilate(cv2.erode(wins.view(np.uint8), _square(3)), _square(21))
        costs[later] += 1.02 - near
    shares = np.exp(np.maximum((costs.min(axis=0) - costs) / np.float32(_SOFTNESS), -20))
    shares = np.maximum(shares - 0.2, 0)
    return list(map(doubled, shares / shares.sum(axis=0)))


def _square(side: int) -> NDArray[np.uint8]:
    return np.ones((side, side), np.uint8)
