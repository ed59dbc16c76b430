"""Adds the pictures of a bracket's other exposures to the reference's, over one region.

In any one place such frames are far from equal. The best of them must give all three colours, and
its samples would be too sparse in the reference's grid. So each is developed before it is moved.
"""

import cv2
import numpy as np

from isp_sdk.core.cfa import CFA
from isp_sdk.core.geometry import Rect
from isp_sdk.filters.borders import Floats
from isp_sdk.filters.merging import blocks, cells
from isp_sdk.filters.merging.alignment import BLOCK, Motion
from isp_sdk.filters.merging.blocks import MARGIN
from isp_sdk.filters.merging.cells import CELL, CellNoise, by_cell, cell_means, falling, smoothed

_CLIPPING = 0.85, 0.97  # of a frame's white, as its weight goes from full to none
_CLIPPED_WEIGHT = 1e-4  # of its usual one, so that the reference stands where all are clipped
_STILL_BRIGHT = 0.25, 0.5  # how far under the reference's white a frame may be, where that clipped
# As variances over that of the detail: what two pictures differ by at single pixels and in local
# means, and what each is wrong by for all its light.
_PIXEL_ERROR, _MEAN_ERROR, _DEMOSAICING = 2.0, 0.1, 0.4
_TAPS = 3  # to either side
_STEEPNESS = 1.5  # of the weights: a noisier picture has also lost detail that no mean restores


def needed_for(region: Rect, motion: Motion) -> Rect:
    """The part of another frame that shows this region, were that frame without edges."""
    whole = region.aligned(BLOCK)
    shifts = motion.shifts[whole.reduced(BLOCK).slices()]
    reach = np.concatenate([np.floor(shifts.min(axis=(0, 1))), np.ceil(shifts.max(axis=(0, 1)))])
    return Rect(*np.add(whole, reach.astype(int)).tolist()).grown(_TAPS)


class Bracket:
    """All values are in the reference's light. Frames are added from the darkest on."""

    def __init__(
        self, picture: Floats, cfa: CFA, noise: CellNoise, white: float, region: Rect, bounds: Rect
    ) -> None:
        """`picture` is the reference's `region`, which starts at a multiple of `BLOCK`."""
        self._region, self._whole, self._bounds = region, region.aligned(BLOCK), bounds
        below, right = np.subtract(self._whole.shape, region.shape)
        self._planes = np.pad(picture.transpose(2, 0, 1), ((0, 0), (0, below), (0, right)), "edge")
        self._white, self._shares = white, cells.color_shares(cfa)
        self._sources = [(noise, 1.0, np.ones(self._whole.reduced(CELL).shape, np.float32))]
        self._unclipped = _unclipped(self._planes, white)

    def add(
        self,
        picture: Floats,
        area: Rect,
        motion: Motion,
        gain: float,
        noise: CellNoise,
        white: float,
    ) -> None:
        """`picture` is that `area` of another frame. It and its `white` are on its own scale."""
        own, of_blocks = self._planes, self._whole.reduced(BLOCK).slices()
        phases = blocks.in_phases(motion.shifts[of_blocks])
        other, inside = self._moved(picture, area, phases, gain), self._inside(phases)
        levels, white = cell_means(own).clip(0), white * gain
        if restores := white > self._white and len(self._sources) == 1:
            inside |= own.max(axis=0) > _CLIPPING[0] * self._white  # its edge beats a grey strip
        other = np.where(inside, other, own)
        variance = np.sum([part * each.variance(levels, by) for each, by, part in self._sources], 0)
        others_variance, detail = noise.variance(levels, gain), _detail(own[1])
        seen = (np.minimum(each, self._white) if restores else each for each in (other, own))
        trust = self._agreement(np.subtract(*seen), levels, variance + others_variance, detail)

        error = _DEMOSAICING * detail
        weight = (variance[1] + error) ** -_STEEPNESS
        error += cells.MISFIT * by_cell(motion.misfit[of_blocks]) * detail
        if restores:
            # A clipped picture's edges are wrong, so only a plain difference counts against this.
            dimmer = 1 - cell_means(other).max(axis=0) / levels.max(axis=0).clip(1e-9, self._white)
            stands_in = (1 - self._unclipped) * falling(smoothed(dimmer), *_STILL_BRIGHT)
            trust = np.maximum(trust, stands_in)
            weight *= self._unclipped.clip(_CLIPPED_WEIGHT)
        else:
            trust *= _unclipped(other, white)
        others_weight = trust * (others_variance[1] + error) ** -_STEEPNESS
        share = others_weight / (weight + others_weight)

        by_pixel = cv2.resize(share, self._whole.shape[::-1], interpolation=cv2.INTER_LINEAR)
        other -= own
        other *= by_pixel
        own += other
        share *= cell_means(inside)
        kept = [(each, by, part * (1 - share) ** 2) for each, by, part in self._sources]
        self._sources = [*kept, (noise, gain, share**2)]

    def pixels(self, gain: float) -> Floats:
        height, width = self._region.shape
        return np.multiply(self._planes[:, :height, :width].transpose(1, 2, 0), gain, order="C")

    def _moved(self, picture: Floats, area: Rect, phases: blocks.Phases, gain: float) -> Floats:
        moved = np.empty((3, *np.add(self._whole.shape, 2 * MARGIN)), np.float32)
        corner = self._region.top - area.top, self._region.left - area.left
        for color, out in enumerate(moved):
            plane = np.ascontiguousarray(picture[..., color])
            blocks.move_plane(plane, corner, phases, True, gain, out)
        return moved[:, MARGIN:-MARGIN, MARGIN:-MARGIN]

    def _inside(self, phases: blocks.Phases) -> np.typing.NDArray[np.bool_]:
        """Which pixels the other frame saw."""
        steps = ((phases + blocks.PHASES // 2) // blocks.PHASES).astype(np.int32)
        steps = steps.repeat(BLOCK, axis=1).repeat(BLOCK, axis=0)
        rows, columns = np.ogrid[self._whole.slices()]
        down, across = steps[..., 0], steps[..., 1]
        inside = (down >= -rows) & (down < self._bounds.bottom - rows)
        return np.asarray(inside & (across >= -columns) & (across < self._bounds.right - columns))

    def _agreement(self, wrong: Floats, levels: Floats, noise: Floats, detail: Floats) -> Floats:
        flicker, means = np.square(cells.FLICKER * levels), cell_means(wrong)
        expected = noise + flicker + _PIXEL_ERROR * detail
        squares = (cell_means(np.square(wrong, out=wrong)) / expected).mean(axis=0)
        in_means = noise / (CELL**2 * self._shares)
        return cells.agreement(squares, means, in_means, flicker + _MEAN_ERROR * detail)


def _unclipped(planes: Floats, white: float) -> Floats:
    """From 0 to 1 by cell. Demosaicing carries a clipped sample's error to its neighbours."""
    peaks = cv2.dilate(planes.max(axis=0), np.ones((CELL, CELL), np.uint8), anchor=(0, 0))
    return cells.eroded(falling(peaks[::CELL, ::CELL] / white, *_CLIPPING))


def _detail(green: Floats) -> Floats:
    return smoothed(cell_means(np.square(green - cv2.GaussianBlur(green, (3, 3), 0))))
