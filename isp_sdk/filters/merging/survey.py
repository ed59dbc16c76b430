"""What two whole frames show of each other: motion, exposure, noise, and whether they belong."""

from typing import NamedTuple, SupportsFloat

import numpy as np
from numpy.typing import NDArray

from isp_sdk.core.cfa import CFA
from isp_sdk.filters.borders import Floats
from isp_sdk.filters.merging.alignment import Alignment, align, grey_noise_shares, pyramid_of
from isp_sdk.filters.merging.tiles import Tiles, follow
from isp_sdk.filters.noise.noise_model import fit_noise

Values = NDArray[np.floating]

_LARGEST_GAIN = 4096
_BLOWN, _NEARLY_BLOWN = 0.95, 0.8  # of white
_LINEAR = 0.6  # of white: under it, few of the samples in a coarse grey have clipped
_FOOT = 0.01  # of white: what lifts the noise in the shadows above 0
_FEWEST_RANKS = 0.03
_SAME_GAIN = 0.1  # how far a tile's ratio may be from the median, and still count
_BLOWN_SHARE = 0.3  # of the frame, beyond what is blown in the reference
_FEWEST_MATCHES = 0.25  # of the tiles
_SAME_LAYOUT = 0.95  # the correlation of the tiles' levels, which a blur leaves high
_LIKE_LAYOUT = 0.5  # what is left of that when much has moved
_DIMMED = 0.5  # a gain under which a frame's own detail may sink into the reference's noise
_SHARP_ENOUGH = 0.8  # of the reference's energy in gradients
_LEVELS = 8
_ALIASING = 0.02  # of the gradients' energy: what the scene usually leaves in a tile's cost
_NOISE_IN_COST = 2.0  # of one grey's variance, as two greys differ by it


class View(NamedTuple):
    """A whole frame, as alignment sees it."""

    pyramid: list[Floats]
    white: float
    """The grey at which the first colour clips."""

    @staticmethod
    def of(grey: Floats, white: SupportsFloat) -> "View":
        return View(pyramid_of(grey), float(white))

    @property
    def coarse(self) -> Floats:
        return self.pyramid[min(2, len(self.pyramid) - 1)]


class Comparison(NamedTuple):
    alignment: Alignment
    gain: float
    """What brings the other frame to the reference's light."""
    tiles: Tiles
    """Flat lists, of the tiles that lie in both frames, with the other at about that gain."""
    overlap: float
    """Their share of all tiles."""
    blown: float
    """The share of the frame by which more has clipped than in the reference."""
    white: float
    """The level at which the first of the two clips."""

    def flaw(self, cfa: CFA, shot: float, read: float) -> str | None:
        """Why the frame is of no use, given the noise of the reference's samples."""
        if self.blown > _BLOWN_SHARE:
            return "blown out"
        if not (tiles := self.tiles).cost.size:
            return None
        in_grey, in_gradients = grey_noise_shares(cfa)
        own = shot * tiles.level.clip(0) + read**2
        other = shot * self.gain * tiles.level.clip(0) + (read * self.gain) ** 2
        miss = tiles.cost + (tiles.level - tiles.other_level) ** 2
        allowed = 3 * in_grey * (own + other) + tiles.energy + (0.03 * tiles.level) ** 2
        matches = np.mean(miss <= allowed) * self.overlap >= _FEWEST_MATCHES
        if self.gain < _DIMMED and tiles.level.var() > in_grey * own.mean():
            # Dimmed far enough, any picture matches the reference's shadows.
            matches &= self._likeness(by_rank=True) > _LIKE_LAYOUT
        if not matches and self._likeness(by_rank=False) <= _SAME_LAYOUT:
            return "of another scene"
        edges = tiles.energy + tiles.other_energy > 4 * in_gradients * (own + other)
        edges &= tiles.level < _LINEAR * self.white  # clipping flattens edges too
        sharp = (tiles.energy - in_gradients * own)[edges]
        seen = (tiles.other_energy - in_gradients * other)[edges]
        ratios = seen / sharp.clip(1e-30)
        return "blurred" if len(ratios) >= _LEVELS and np.median(ratios) < _SHARP_ENOUGH else None

    def noise(self, cfa: CFA) -> tuple[float, float] | None:
        """(shot, read) from the frames' difference, in the flatter tiles of each level."""
        tiles, by_level = self.tiles, np.argsort(self.tiles.level)
        if len(by_level) < 4 * _LEVELS:
            return None
        groups = [
            group[tiles.energy[group] <= np.median(tiles.energy[group])]
            for group in np.array_split(by_level, _LEVELS)
        ]
        levels, costs = (
            np.array([np.median(field[group]) for group in groups], np.float64)
            for field in (tiles.level.clip(0), tiles.cost - _ALIASING * tiles.energy)
        )
        variances = costs.clip(0) / (_NOISE_IN_COST * grey_noise_shares(cfa)[0]) + 1e-20
        terms = np.column_stack([levels * (1 + self.gain), np.full(_LEVELS, 1 + self.gain**2)]) / 2
        shot, floor = fit_noise(terms / variances[:, None], np.ones(_LEVELS))
        return float(shot), float(floor**0.5)

    def _likeness(self, by_rank: bool) -> float:
        """The correlation of the tiles' levels. By rank, a lamp that has moved counts little."""
        levels = np.array([self.tiles.level, self.tiles.other_level], np.float64)
        if by_rank:
            levels = levels.argsort().argsort().astype(np.float64)
        own, other = levels - levels.mean(axis=1, keepdims=True)
        spread = np.linalg.norm(own) * np.linalg.norm(other)
        return float(own @ other / spread) if spread and self.overlap > _FEWEST_MATCHES else 0.0


def compare(reference: View, other: View) -> Comparison:
    rough = light_ratio(reference, other)
    alignment = align(reference.pyramid, [level * np.float32(rough) for level in other.pyramid])
    return _comparison(reference, other, rough, alignment)


def compare_in_stops(reference: View, other: View, rough: float) -> Comparison:
    """For a bracket, whose ratio can only be measured once its frames are aligned.

    Where the light falls off, a wrong ratio would pass for a shift. Logarithms are blind to it.
    """
    greys = reference.pyramid[0], other.pyramid[0] * np.float32(rough)
    foot = np.float32(_FOOT * min(reference.white, other.white * rough))
    alignment = align(*(pyramid_of(np.log(grey.clip(-foot / 2) + foot)) for grey in greys))
    tiles = follow(*greys, np.divide(alignment.shifts[None], 2, dtype=np.float32))
    return _comparison(reference, other, rough, alignment._replace(tiles=tiles))


def _comparison(reference: View, other: View, rough: float, alignment: Alignment) -> Comparison:
    own, seen = reference.coarse, other.coarse
    inside = np.isfinite(alignment.tiles.cost)
    tiles = Tiles(*(field[inside] for field in alignment.tiles))
    level, other_level = tiles.level, tiles.other_level
    usable = (level < _NEARLY_BLOWN * reference.white) & (other_level > 0) & (level > 0)
    usable &= other_level < _NEARLY_BLOWN * other.white * rough
    exact, white = 1.0, min(reference.white, other.white * rough)
    if usable.any():
        # Bright tiles may hold clipped samples, and dark ones an error in the black level.
        ratios = level / other_level.clip(1e-30)
        weights = np.sqrt(level.clip(0)) * (1 - level / white).clip(0.1) ** 4
        usual = np.quantile(ratios[usable], 0.5, weights=weights[usable], method="inverted_cdf")
        usable &= np.abs(ratios - usual) <= _SAME_GAIN * usual
        exact = float(np.average(ratios[usable], weights=weights[usable]))
    tiles = tiles._replace(
        other_level=other_level * np.float32(exact),
        other_energy=tiles.other_energy * np.float32(exact**2),
    )
    blown = np.mean(seen > _BLOWN * other.white) - np.mean(own > _BLOWN * reference.white)
    return Comparison(alignment, rough * exact, tiles, float(inside.mean()), float(blown), white)


def light_ratio(reference: View, other: View) -> float:
    """Roughly, without alignment: rank by rank, where neither is near its white."""
    own, seen = (np.sort(view.coarse, axis=None) for view in (reference, other))
    usable = (own < _LINEAR * reference.white) & (seen < _LINEAR * other.white)
    return _ratio(own[usable], seen[usable]) if usable.mean() > _FEWEST_RANKS else _ratio(own, seen)


def _ratio(own: Values, other: Values) -> float:
    """Of their means; 1 where either is black."""
    first, second = float(own.mean()), float(other.mean())
    if min(first - 0.1 * float(own.std()), second - 0.1 * float(other.std())) <= 0:
        return 1.0
    return min(max(first / second, 1 / _LARGEST_GAIN), _LARGEST_GAIN)
