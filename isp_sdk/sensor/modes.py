"""The profile of a windowed or binned mode, from that of the sensor's full frame."""

import math
import re
from dataclasses import replace
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from isp_sdk.core.arguments import whole_number, wrong_argument
from isp_sdk.core.buffers.layout import Layout
from isp_sdk.core.buffers.layout_search import PAGE
from isp_sdk.core.cfa import CFA, FAMILIES, repeat_tile
from isp_sdk.core.errors import InputError
from isp_sdk.core.geometry import MAX_SIDE, Rect
from isp_sdk.sensor.profile import Edges, Pixels, Profile, Table

Indices = NDArray[np.intp]

_BINNINGS = range(1, 9)
_LEAST_POINTS = 33  # of a grid that is sampled anew


def parse_window(given: Any) -> Rect | None:
    """What `--window` and `window=` take: x, y, width and height.

    >>> parse_window("8,4,64,48") == parse_window((8, 4, 64, 48)) == Rect(4, 8, 52, 72)
    True
    """
    if given is None:
        return None
    wanted = "X,Y,W,H in the pixels of the profile's full frame, such as 0,0,1920,1080"
    try:
        # libcamera prints a rectangle as (768, 432)/3072x1728.
        parts = re.findall(r"[^\s,;:xX×/()\[\]]+", given) if isinstance(given, str) else given
        x, y, width, height = (whole_number("window", float(part)) for part in parts)
    except (TypeError, ValueError, OverflowError) as error:
        raise wrong_argument("window", given, wanted) from error
    if min(x, y, width - 1, height - 1) < 0 or max(x + width, y + height) > MAX_SIDE:
        raise wrong_argument("window", given, wanted)
    return Rect(y, x, y + height, x + width)


def likely_size(window: Rect, profile: Profile, given: Layout, length: int) -> tuple[int, int]:
    """For bytes of no stated size: the window's own, or a binned one that they just fit."""
    sizes = sizes_of(window)
    for size in sizes:
        layout = profile.layout_under(replace(given, size=size, stride=None))
        frame_size = size[1] * (given.stride or layout.stride or layout.row_bytes)
        if 0 <= length - (layout.offset or 0) - frame_size < min(PAGE, frame_size):
            return size
    return sizes[0]


def sizes_of(window: Rect) -> list[tuple[int, int]]:
    """The (width, height) that captures of a window can have, from the largest."""
    height, width = window.shape
    return [(width // n, height // n) for n in _BINNINGS if not (width % n or height % n)]


@lru_cache(maxsize=4)  # a stream asks with every frame
def in_mode(profile: Profile, window: Rect | None, size: tuple[int, int]) -> Profile:
    """For a capture of this (width, height) that shows the window. Binning is taken to average."""
    if window is None:
        return profile
    _check_window(profile, window, size)
    cfa = profile.cfa
    if cfa and profile.events is not None:
        cfa = cfa.with_events(profile.events)
    mode = _Mode.of(window, window.shape[1] // size[0], cfa, bool(profile.monochrome))
    changes: dict[str, Any] = {"size": size, "stride": None}
    if mode.binning > 1:
        changes |= {"cfa": cfa and mode.pattern(), "events": (), "quad_exposures": None}
    elif cfa:
        changes |= {"cfa": mode.cfa, "events": None if cfa.events else profile.events}

    full = Rect(0, 0, *profile.size[::-1]) if profile.size else window
    if profile.shading is not None:
        changes["shading"] = _part_of_grid(profile.shading, window, full)
    if profile.other_shading:
        changes["other_shading"] = tuple(
            one._replace(table=_part_of_grid(one.table, window, full))
            for one in profile.other_shading
        )
    if profile.imbalance is not None:
        grids = _part_of_grid(profile.imbalance.transpose(2, 3, 0, 1), window, full)
        changes["imbalance"] = 1 / mode.tile(1 / grids.transpose(2, 3, 0, 1))
    if len(profile.defects):
        changes |= {"hot_pixels": None, "dead_pixels": mode.pixels(profile.defects)}
    if profile.junk_edges:
        changes["junk_edges"] = mode.edges(profile.junk_edges, full)

    def follow(entry: Any) -> dict[str, Any]:
        return {
            "black": None if entry.black is None else mode.tile(entry.black),
            "shot_noise": entry.shot_noise and entry.shot_noise / mode.averaged,
            "read_noise": entry.read_noise and entry.read_noise / math.sqrt(mode.averaged),
        }

    others = tuple(entry._replace(**follow(entry)) for entry in profile.other_gains or ())
    profile = replace(profile, **changes, **follow(profile), other_gains=others or None)
    return profile.with_patterns(lambda file: replace(file, in_mode=mode.maps))


def _check_window(profile: Profile, window: Rect, size: tuple[int, int]) -> None:
    height, width = window.shape
    if profile.size is None and profile.varies_across_frame:
        raise InputError(
            "--window is a part of the profile's full frame, and the profile has no size. "
            "Add the whole sensor's to it: 'size: 4608x2592'."
        )
    if profile.size and (window.right > profile.size[0] or window.bottom > profile.size[1]):
        raise InputError(
            f"--window ends at {window.right},{window.bottom}, outside the profile's "
            f"{profile.size[0]}x{profile.size[1]}. Give X,Y,W,H within it."
        )
    if size not in sizes_of(window):
        raise InputError(
            f"it is {size[0]}x{size[1]}, which is not the window's {width}x{height} divided by a "
            f"whole number up to {_BINNINGS[-1]}. Check --window and --size."
        )


class _Mode(NamedTuple):
    window: Rect
    binning: int
    cfa: CFA
    """Of the window, before binning."""
    cell: int
    """How many lines are first joined with their direct neighbours."""

    @classmethod
    def of(cls, window: Rect, binning: int, cfa: CFA | None, monochrome: bool) -> "_Mode":
        """A profile without a pattern is taken as Bayer's."""
        cfa = (cfa or FAMILIES["bayer"]).shifted(window.top, window.left)
        cell = binning if monochrome else max(cfa.without_events().shape[0] // 2, 1)
        return cls(window, binning, cfa, math.gcd(cell, binning))

    @property
    def averaged(self) -> float:
        """How many measured pixels one binned pixel holds, on average."""
        measured = 1 - float(self.cfa.holes(*self.cfa.shape).mean())
        return self.binning**2 * measured if self.binning > 1 else 1

    def lines(self, lines: Indices) -> Indices:
        """The capture's row or column for each of the window's.

        A cell's pixels are joined first. Further binning joins every other line, to keep colours.
        """
        joined, further = lines // self.cell, self.binning // self.cell
        return joined // (2 * further) * 2 + joined % 2

    def pattern(self) -> CFA:
        plain = self.cfa.without_events()
        shares = self._binned(np.eye(3)[plain.colours(*plain.shape)])
        if (shares.max(axis=2) < 1).any():
            raise InputError(
                f"binning by {self.binning} would mix the colours of this window's {plain}. "
                "Check --size, and start --window at the corner of a cell of one colour."
            )
        return CFA.from_arrays(shares.argmax(axis=2)).reduced()

    def tile(self, tile: Table) -> Table:
        """For values that repeat from the full frame's corner."""
        tile = np.roll(tile, (-self.window.top, -self.window.left), axis=(0, 1))
        return self._binned(tile) if self.binning > 1 and tile.shape[:2] != (1, 1) else tile

    def _binned(self, tile: Table) -> Table:
        """The mean of the measured sites that go into each binned one."""
        height, width = np.lcm(np.lcm(tile.shape[:2], self.cfa.shape), 2 * self.binning)
        # Where event pixels fill a whole bin, they are all that there is to go by.
        weights = np.where(self.cfa.holes(height, width), 2.0**-30, 1)
        down, across = (
            self.lines(np.arange(n)) == np.arange(n // self.binning)[:, None]
            for n in (height, width)
        )
        values = repeat_tile(tile, height, width)
        total = np.einsum("ay,bx,yx,yx...->...ab", down, across, weights, values, optimize=True)
        means: Table = np.moveaxis(total / (down @ weights @ across.T), (-2, -1), (0, 1))
        return means.round(6)

    def maps(self, maps: NDArray[np.float32]) -> NDArray[np.float32]:
        """For count × the full frame's values, which are 0 at event sites."""
        maps = maps[:, *self.window.slices()]
        if self.binning == 1:
            return maps
        height, width = (side // self.binning for side in self.window.shape)
        down, across = (self.lines(np.arange(side)) for side in self.window.shape)
        bins = (down.clip(max=height - 1)[:, None] * width + across.clip(max=width - 1)).ravel()
        counts = np.bincount(bins, ~self.cfa.holes(*self.window.shape).ravel()).clip(1)
        means = [np.bincount(bins, each.ravel()) / counts for each in maps]
        return np.array(means, np.float32).reshape(-1, height, width)

    def pixels(self, pixels: Pixels) -> Pixels:
        moved = pixels - self.window[:2]
        binned = self.lines(moved[((moved >= 0) & (moved < self.window.shape)).all(axis=1)])
        return np.asarray(binned[(binned * self.binning < self.window.shape).all(axis=1)])

    def edges(self, edges: Edges, full: Rect) -> Edges:
        window = self.window
        cut = (window.top, full.bottom - window.bottom, window.left, full.right - window.right)
        shown = (np.arange(count - gone) for count, gone in zip(edges, cut, strict=True))
        return Edges(*(int(self.lines(lines).max(initial=-1)) + 1 for lines in shown))


def _part_of_grid(grid: Table, window: Rect, full: Rect) -> Table:
    """A grid that spans the window, from one whose first two axes span the full frame."""
    for axis, size in enumerate(full.shape):
        if (points := grid.shape[axis]) > 1 and window.shape[axis] < size:
            places = np.linspace(window[axis], window[axis + 2], max(points, _LEAST_POINTS))
            weights = (1 - np.abs(places[:, None] / size * (points - 1) - np.arange(points))).clip(
                0
            )
            grid = np.moveaxis(np.tensordot(weights, grid, axes=(1, axis)), 0, axis)
    return grid
