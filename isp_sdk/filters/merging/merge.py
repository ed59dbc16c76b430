"""The merge of aligned frames, over one region of the reference.

Moving a mosaic would blur it, and demosaicing it first would average each frame's guesses. So no
frame is moved. A picture of the reference is interpolated at each of their samples, and only what
that fails to predict is carried back. Every sample then counts in its own colour and place.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping

import numpy as np
from numpy.typing import NDArray

from isp_sdk.core.cfa import CFA, repeat_tile
from isp_sdk.core.geometry import Rect
from isp_sdk.filters.borders import Floats, extend
from isp_sdk.filters.merging import blocks, cells
from isp_sdk.filters.merging.alignment import BLOCK, Motion
from isp_sdk.filters.merging.blocks import MARGIN, PHASES, Phases, Sites
from isp_sdk.filters.merging.cells import CELL, MISFIT, CellNoise, by_cell, cells_of, smoothed
from isp_sdk.filters.merging.evidence import Evidence, Reference
from isp_sdk.kernels.bands import band_height

HALO = 32
"""How far inside a region its edge can spoil the evidence, and the correction by it."""

_BLUR_OF_MOVING = 0.025  # of the detail's variance: what a stream's past loses as it is moved
_FOOT = 0.003, 0.2  # of the level, and of the noise's deviation
_HOLES = 0.02  # what the estimate in an event site counts for, beside a sample
_SLACK = 2.5  # so much more error is allowed where a block moves with the whole picture
_SHARED_NOISE = 0.1  # spreading shares a sample's noise among neighbours, where it smooths less
_BASE_NOISE = 0.3  # of the reference's variance: what is left in its picture
_OUTLIER = 20.0  # times the variance that a sample's residual should have
_LEAST_ERROR = 0.05  # of the noise that is left in the samples' mean
_HOLD_UNMEASURED = 0.03  # samples' worth that the picture has in a stream's past
_NOISE_IN_DETAIL = 0.5  # the share of the past's noise that passes for detail
_LONGEST_MEMORY = 16  # frames
_MOVED_NOISE = 0.4  # the share of its variance that a stream's past keeps through being moved
# The base's error near fine detail, over that detail's variance: at one sample, and in local means.
_ERROR_IN_SAMPLES, _ERROR_IN_MEANS = 0.4, 0.07
# The weights that hold the base against the samples, over that of its error.
_HOLD_BRIGHTNESS, _HOLD_COLOR = 0.75, 0.6
_YIELDING = 0.8  # how much both give way as that error outgrows the noise, at fine detail


class Merge:
    """It starts from a picture or from a stream's past. More frames take no more memory."""

    def __init__(
        self, mosaic: Floats, cfa: CFA, noise: CellNoise, region: Rect, bounds: Rect
    ) -> None:
        """`mosaic` is the reference's `region`, with estimates in its holes. `cfa` is the frame's.

        The region starts at a multiple of `BLOCK`.
        """
        self._cfa, self._noise, self._shares = cfa, noise, cells.color_shares(cfa)
        self._region, self._bounds = region, bounds
        self._local, self._whole = cfa.shifted(region.top, region.left), region.aligned(BLOCK)
        self._evidence = Evidence.none(*self._whole.shape)
        self._mosaic = self._extended(mosaic, region, self._whole)
        self._residuals = blocks.room_for_residuals(*self._whole.reduced(BLOCK).shape)

    def start_from(self, bands: Iterable[Floats]) -> None:
        """A picture of the reference alone. The better it is, the better the merge."""
        self._rebase(bands)
        self._look_at_reference()
        self._add_reference(np.zeros_like(self._detail))

    def start_from_past(
        self, past: Mapping[str, Floats], motion: Motion, gains: Iterable[float]
    ) -> None:
        """What `remembered` gave, for the whole frame. `gains` bring it to this one's light."""
        phases, corner = self._phases(motion.shifts), (self._region.top, self._region.left)
        base, _, weights = self._evidence
        for color, gain in enumerate(gains):
            means, counts = past[f"means {color}"], past[f"weights {color}"]
            blocks.move_plane(means, corner, phases, True, gain, base[color])
            blocks.move_plane(counts, corner, phases, False, gain**-2, weights[color])
        self._evidence.repeat_edges(*self._whole.shape)
        seen, variance = self._look_at_reference(), self._variance
        frames = (seen.weights * variance).sum(axis=0) + np.float32(1e-6)
        expected = self._expected(variance, 2 / frames.clip(1), self._detail)
        agreement = self._agreement(seen.squares / expected, seen.residuals, variance, self._detail)
        noise = variance[1] / frames
        detail = np.maximum(self._detail - _NOISE_IN_DETAIL * noise, 0)
        trust = noise / (
            noise + (_BLUR_OF_MOVING + MISFIT * self._of_blocks(motion.misfit)) * detail
        )
        trust = np.minimum(trust, (_LONGEST_MEMORY - 1) / frames) * agreement * self._inside(phases)
        self._add_reference(trust)
        self._count(trust * frames, np.float32(_MOVED_NOISE))

    def add_frame(
        self, read: Callable[[Rect], Floats], motion: Motion, gain: float, noise: CellNoise
    ) -> None:
        """`read` gives a region of its mosaic, and `gain` brings that to the reference's light.

        Its event sites and its stuck pixels may be as the sensor gave them.
        """
        phases = self._phases(motion.shifts)
        if not (inside := self._inside(phases)).any():
            return
        steps = phases[inside.reshape(len(phases), BLOCK // CELL, -1, BLOCK // CELL).any((1, 3))]
        reach = np.concatenate([steps.min(axis=0), steps.max(axis=0)]) // PHASES
        needed = Rect(*np.add(self._whole, reach).tolist()).grown(blocks.APRON + 1)
        needed = needed._replace(right=needed.right + BLOCK)  # blocks are read as whole vectors
        present, sites = needed.intersection(self._bounds), Sites.of(self._local)
        mosaic = self._extended(read(present), present, needed)
        corner = self._region.top - needed.top, self._region.left - needed.left

        variance = noise.variance(self._levels, gain)
        detail = self._detail * (1 + _SLACK * (1 - self._of_blocks(motion.departs)))
        expected = self._expected(variance, _BASE_NOISE, detail)
        limits = _OUTLIER * np.maximum(expected, variance.max(axis=0))
        found = blocks.find_residuals(
            self._evidence.base, mosaic, corner, gain, sites, phases, limits, self._residuals
        )
        trust = self._agreement(found[3] / expected, found[:3], variance, detail) * inside
        variance += MISFIT * self._of_blocks(motion.misfit) * self._detail
        blocks.spread_residuals(
            self._residuals, sites, phases, trust / variance, *self._evidence[1:]
        )
        # Spreading a sample over several pixels also averages its noise.
        kept = np.square(blocks.SPREAD).sum(axis=1)[-phases % PHASES].prod(axis=2)
        self._count(trust * self._variance[1] / variance[1], trust * by_cell(kept))

    def refine(self) -> None:
        """Corrects the base by the frames so far, so that later ones have less to carry back."""
        self._correct()
        self._evidence.repeat_edges(*self._region.shape)

    def mosaic(self) -> tuple[Floats, Floats]:
        """The mean of the samples in each site's own colour, and each cell's worth in frames.

        That is 1 where the reference stands alone. No frame can be added after this.
        """
        del self._residuals
        height, width = self._region.shape
        mosaic, weights = self._evidence.mosaic(Sites.of(self._local, _HOLES), height, width)
        counts = (~self._local.holes(*np.multiply(self._local.shape, CELL))) * CELL**2
        measured = repeat_tile(cells.cell_means(counts), *self._detail.shape)
        frames = (weights * self._variance).sum(axis=0) / measured.clip(1e-6)
        frames -= _SHARED_NOISE * (frames - 1)
        return mosaic, frames[: -(-height // CELL), : -(-width // CELL)].clip(1)

    def corrected(self, bands: Iterable[Floats], *, falls_back: bool = False) -> Iterator[Floats]:
        """A picture of the merged mosaic, with what the samples tell of its other two colours.

        If it `falls_back`, the picture that the merge started from stands where nothing agreed.
        """
        self._rebase(bands, (self._frames - 1).clip(0, 1) if falls_back else None)
        self._correct()
        (height, width), step = self._region.shape, band_height(self._region.shape[1])
        for top in range(0, height, step):
            yield self._evidence.pixels(top, min(top + step, height), width)

    def remembered(self) -> dict[str, Floats]:
        """Planes of the region: the samples' means or else the picture, and their weights."""
        self._evidence.settle(_HOLD_UNMEASURED / self._variance[1])
        (height, width), (base, _, weights) = self._region.shape, self._evidence
        return {
            f"{name} {color}": planes[color, MARGIN:, MARGIN:][:height, :width]
            for name, planes in (("means", base), ("weights", weights))
            for color in range(3)
        }

    def _rebase(self, bands: Iterable[Floats], shares: Floats | None = None) -> None:
        if shares is None:
            shares = np.ones(self._whole.reduced(CELL).shape, np.float32)
        top = 0
        for band in bands:
            self._evidence.rebase(band, top, shares)
            top += len(band)
        self._evidence.repeat_edges(*self._region.shape)

    def _extended(self, mosaic: Floats, present: Rect, needed: Rect) -> Floats:
        if needed == present:
            return np.ascontiguousarray(mosaic)
        top, left, bottom, right = np.abs(np.subtract(needed, present)).tolist()
        local = self._cfa.shifted(present.top, present.left)
        return extend(mosaic, local, local.shape, ((top, bottom), (left, right)))

    def _look_at_reference(self) -> Reference:
        """Finds its levels and noise, and the detail of the base."""
        seen = self._evidence.against(self._mosaic, Sites.of(self._local, _HOLES))
        self._levels = np.maximum(seen.base + seen.residuals / self._shares, 0)
        self._variance, self._detail = self._noise.variance(self._levels), smoothed(seen.detail)
        self._flicker = np.square(cells.FLICKER * self._levels)
        return seen

    def _add_reference(self, kept: Floats) -> None:
        sites = Sites.of(self._local, _HOLES)
        self._evidence.start(self._mosaic, sites, np.reciprocal(self._variance), kept)
        del self._mosaic
        self._frames, self._noise_left = np.ones((2, *self._detail.shape), np.float32)

    def _count(self, frames: Floats, noise_kept: Floats | np.float32) -> None:
        self._frames += frames
        self._noise_left += frames * noise_kept

    def _phases(self, shifts: Floats) -> Phases:
        return blocks.in_phases(shifts[self._whole.reduced(BLOCK).slices()])

    def _of_blocks(self, values: Floats) -> Floats:
        """By cell, from the whole frame's blocks."""
        return by_cell(values[self._whole.reduced(BLOCK).slices()])

    def _inside(self, phases: Phases) -> NDArray[np.bool_]:
        """Which cells the other frame saw."""
        (rows, columns), steps = cells_of(self._region), (phases + PHASES // 2) // PHASES
        rows, columns = rows[:, None] + by_cell(steps[..., 0]), columns + by_cell(steps[..., 1])
        (_, _, bottom, right), half = self._bounds, CELL // 2
        return np.asarray((rows >= half) & (rows < bottom) & (columns >= half) & (columns < right))

    def _expected(self, variance: Floats, base_noise: Floats | float, detail: Floats) -> Floats:
        """The residuals' mean square where a frame of this variance is a true match."""
        noise = (variance + base_noise * self._variance + self._flicker) * self._shares
        return np.asarray(noise.sum(axis=0) + _ERROR_IN_SAMPLES * detail)

    def _agreement(
        self, squares: Floats, means: Floats, variance: Floats, detail: Floats
    ) -> Floats:
        noise = (variance + self._variance) / (CELL**2 * self._shares)
        errors = self._flicker + _ERROR_IN_MEANS * detail
        return cells.agreement(squares, means / self._shares, noise, errors)

    def _correct(self) -> None:
        """By as much as the residuals exceed their own noise. One frame alone corrects nothing."""
        noise = smoothed(self._noise_left / self._frames)
        feet = _FOOT[0] * smoothed(self._levels.mean(axis=0))
        feet += _FOOT[1] * np.sqrt(self._variance[1])
        others = (self._frames - 1).clip(1e-6, 1)
        squares, weights = map(smoothed, self._evidence.brightness_errors(feet) / CELL**2)
        error = np.maximum(squares - noise, _LEAST_ERROR * noise)
        hold = weights / (error * others**2 * (1 + _YIELDING * error / noise))
        self._evidence.correct(feet, _HOLD_BRIGHTNESS * hold, _HOLD_COLOR * hold)
