"""What a camera's control loops need to know of a frame, from a fixed number of its samples."""

from functools import cached_property

import cv2
import numpy as np
from numpy.typing import NDArray

from isp_sdk.color.transfer import srgb_decode
from isp_sdk.core.frame import Frame, Samples
from isp_sdk.core.geometry import Rect
from isp_sdk.core.quad_exposures import longest_exposure
from isp_sdk.filters.borders import extend
from isp_sdk.filters.demosaicing.tile_colors import tile_colors
from isp_sdk.filters.levels import normaliser

CLIPPED = 0.98  # of white: many sensors stop just short of it

GRID = (12, 16)
BINS = 256
_SAMPLED = (288, 1024)  # rows and columns, at most; in patches of 2×2 tiles of the pattern
_MOST_PATCHES = (48, 128)
_DARKEST = 1e-3  # of white; keeps a black frame's focus measure finite


class FrameStatistics:
    """One frame as the sensor saw it: linear, before any gain, with black at 0 and white at 1.

    Event sites are left out. Positions are the stored frame's, before it is turned upright.
    Of a quad's several exposures, these are the longest one's.

    >>> codes = np.full((96, 128), 256, np.uint16)
    >>> codes[1::4, 1::4] = 1023  # event sites
    >>> statistics = FrameStatistics(Frame.from_array(codes, "hybridevs", 0, 1024))
    >>> statistics.means[0, 0].tolist(), statistics.clipped, statistics.focus
    ([0.25, 0.25, 0.25], 0.0, 0.0)
    """

    exposure_time: float | None
    """The frame's own, in seconds."""
    analogue_gain: float | None
    """The frame's own, as a factor."""

    def __init__(self, frame: Frame) -> None:
        metadata = frame.metadata
        self.exposure_time, self.analogue_gain = metadata.exposure_time, metadata.analogue_gain
        # A deep sensor's subject belongs where an ordinary one has it, far under white.
        deep = metadata.levels.hdr_stops if metadata.levels else 0
        self._baseline_exposure = metadata.baseline_exposure + deep
        self._levels, self._gamma_encoded = metadata.levels, metadata.gamma_encoded
        area = metadata.crop or frame.bounds
        cfa = metadata.cfa and longest_exposure(metadata.cfa, metadata.quad_exposures)
        self._cfa = cfa and cfa.shifted(area.top, area.left)
        self._tile = self._cfa.shape if self._cfa else (1, 1)
        self._bands = [
            Rect(area.top + top, area.left, area.top + top + 2 * self._tile[0], area.right)
            for top in patch_starts(area.shape[0], 2 * self._tile[0], axis=0).tolist()
        ]
        self._bands = [band.intersection(area) for band in self._bands]
        # The caller's buffer is soon filled again, so it is copied now. The rest is done on demand.
        self._codes = [np.array(frame.samples[band.slices()]) for band in self._bands]

    @cached_property
    def histogram(self) -> NDArray[np.float64]:
        """(3, 256): the share of the red, green and blue samples in each 256th of the range."""
        bins = ((own * BINS).clip(0, BINS - 1).astype(np.intp) for own in self._by_color)
        return np.array([np.bincount(own, minlength=BINS) / len(own) for own in bins])

    @cached_property
    def means(self) -> Samples:
        """(12, 16, 3): the mean red, green and blue in each cell of a grid over the frame."""
        cells = cv2.resize(self._patches.mean(axis=0), GRID[::-1], interpolation=cv2.INTER_AREA)
        return np.asarray(cells, np.float32)

    @cached_property
    def clipped(self) -> float:
        """The share of the samples, from 0 to 1, that lie within 2% of white or above it."""
        bright = sum(np.count_nonzero(own >= CLIPPED) for own in self._by_color)
        return float(bright / sum(map(len, self._by_color)))

    @cached_property
    def focus(self) -> float:
        """Green's RMS step from tile to tile, over its mean. A scene's peaks where it is sharp."""
        green = self._patches[..., 1]
        steps = green[[1, 3, 2, 3]] - green[[0, 2, 0, 1]]
        return float(np.sqrt(np.mean(steps**2)) / max(float(green.mean()), _DARKEST))

    def _spots(self) -> Samples:
        """(3, rows, columns): one sample of each colour from each tile. A mean hides clipping."""
        if self._cfa is None:
            return self._light.transpose(2, 0, 1).copy()
        height, width = self._tile
        firsts = (np.argwhere(sites)[0] for sites in self._measured_sites())
        return np.stack([self._light[y::height, x::width] for y, x in firsts])

    def _measured_sites(self) -> list[NDArray[np.bool_]]:
        """A tile for each colour."""
        assert self._cfa
        colors, measured = self._cfa.colours(*self._tile), ~self._cfa.holes(*self._tile)
        return [measured & (colors == color) for color in range(3)]

    @cached_property
    def _patches(self) -> Samples:
        """(4, rows, columns, 3): the colours of each patch's four tiles, in reading order."""
        tiles = tile_colors(self._light, self._cfa) if self._cfa else self._light
        return np.stack([tiles[y::2, x::2] for y in (0, 1) for x in (0, 1)])

    @cached_property
    def _by_color(self) -> list[Samples]:
        if self._cfa is None:
            return [self._light[..., color].ravel() for color in range(3)]
        height, width = self._tile
        sites = self._light.reshape(-1, height, self._light.shape[1] // width, width)
        return [sites.transpose(1, 3, 0, 2)[own].ravel() for own in self._measured_sites()]

    @cached_property
    def _light(self) -> Samples:
        """The patches side by side, with the pattern unbroken."""
        (height, width), patch = self._bands[0].shape, np.multiply(self._tile, 2)
        columns = (patch_starts(width, patch[1], axis=1)[:, None] + np.arange(patch[1])).ravel()
        normalise = normaliser(self._levels) if self._levels else lambda samples, _: samples
        light = np.concatenate(
            [
                normalise(codes, band).take(columns[columns < width], axis=1)
                for codes, band in zip(self._codes, self._bands, strict=True)
            ]
        )
        below, right = (patch - (height, width)).clip(0).tolist()
        if below or right:  # the frame is smaller than a patch
            margins = ((0, below), (0, right))
            if self._cfa:
                light = extend(light, self._cfa, self._tile, margins)
            else:
                light = np.pad(light, (*margins, (0, 0)), mode="edge")
        return srgb_decode(light) if self._gamma_encoded else light


def patch_starts(size: int, side: int, axis: int) -> NDArray[np.intp]:
    """In pixels, one in the middle of each equal share of `size`."""
    room = max(size // side, 1)
    count = min(room, _MOST_PATCHES[axis], max(_SAMPLED[axis] // side, GRID[axis]))
    return ((np.arange(count) + 0.5) * room / count).astype(np.intp) * side
