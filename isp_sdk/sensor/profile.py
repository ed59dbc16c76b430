"""What is known about one sensor. Every part may be missing."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, fields, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from isp_sdk.core.buffers.layout import CONTAINER_BITS, OF_ANY_DEPTH, Layout
from isp_sdk.core.capture import Triple
from isp_sdk.core.cfa import CFA, MONO, Pattern, Site
from isp_sdk.core.companding import Companding
from isp_sdk.core.quad_exposures import QuadExposures
from isp_sdk.sensor.pattern_file import PatternFile

Table = NDArray[np.float64]
Pixels = NDArray[np.intp]
"""(count, 2): rows and columns."""

VERSION = 3
"""Of the profile's file."""

MAX_DEFECTS = 1_000_000
MAX_GAIN = 32.0
MAX_ILLUMINANTS = 32
MAX_GAINS = 32
MAX_JUNK_LINES = 6  # a bad pixel is repaired from good ones up to 8 pixels away
CHANNELS = ("red", "green", "blue")
KELVINS = (1500, 20_000)


def is_invertible(matrix: Table) -> bool:
    return bool(np.linalg.cond(matrix) <= 1e3)


class Illuminant(NamedTuple):
    kelvin: float | None = None
    gains: Triple | None = None
    matrix: Table | None = None
    """From white-balanced camera RGB to linear sRGB."""


class AtGain(NamedTuple):
    """What depends on the analogue gain."""

    analogue_gain: float
    black: Table | None = None
    shot_noise: float | None = None
    read_noise: float | None = None
    fixed_pattern: PatternFile | None = None


class LitShading(NamedTuple):
    white_balance: Triple
    """The gains that make its light neutral."""
    table: Table


class Edges(NamedTuple):
    """A count of lines at each of the frame's edges."""

    top: int = 0
    bottom: int = 0
    left: int = 0
    right: int = 0

    def __str__(self) -> str:
        return ", ".join(f"{edge} {n}" for edge, n in self._asdict().items() if n) or "none"

    def mask(self, height: int, width: int) -> NDArray[np.bool_]:
        lines = np.ones((height, width), np.bool_)
        lines[self.top : height - self.bottom, self.left : width - self.right] = False
        return lines


@dataclass(frozen=True, eq=False, kw_only=True)
class Profile:
    """The fields are the file's keys, in its order."""

    camera: str | None = None
    size: tuple[int, int] | None = None
    format: str | None = None
    bits: int | None = None
    align: str | None = None
    stride: int | None = None
    offset: int | None = None
    cfa: CFA | None = None
    monochrome: bool | None = None
    """In the file, `cfa: mono`."""
    events: tuple[Site, ...] | None = None
    quad_exposures: QuadExposures | None = None
    companding: Companding | None = None
    """With it, `black` and `white` are linear values."""
    junk_edges: Edges | None = None
    analogue_gain: float | None = None
    """At which `black`, the noise and the fixed pattern hold."""
    level_bits: int | None = None
    """The depth at which `black` and `white` are stated, where it is not the samples' own."""
    black: Table | None = None
    """A tile, repeated from the frame's corner."""
    white: float | None = None
    exposure: float | None = None
    shot_noise: float | None = None
    read_noise: float | None = None
    fixed_pattern: PatternFile | None = None
    other_gains: tuple[AtGain, ...] | None = None
    color: tuple[Illuminant, ...] | None = None
    imbalance: Table | None = None
    """A gain for each site of a tile: (tile rows, tile columns, grid rows, grid columns)."""
    shading_white_balance: Triple | None = None
    """Of the light under which `shading` holds."""
    shading: Table | None = None
    """Gains: (grid rows, grid columns, 3). A grid's outer points lie on the frame's edges."""
    other_shading: tuple[LitShading, ...] | None = None
    hot_pixels: Pixels | None = None
    dead_pixels: Pixels | None = None

    @property
    def parts(self) -> dict[str, Any]:
        values = ((field.name, getattr(self, field.name)) for field in fields(self))
        return {name: value for name, value in values if value is not None}

    @property
    def defects(self) -> Pixels:
        lists = [pixels for pixels in (self.hot_pixels, self.dead_pixels) if pixels is not None]
        return np.concatenate([np.empty((0, 2), np.intp), *lists])

    @property
    def depth(self) -> int | None:
        """The bits of a sample, where the layout tells."""
        return self.bits or (
            None if self.format in OF_ANY_DEPTH else CONTAINER_BITS[str(self.format)]
        )

    @property
    def pattern(self) -> Pattern | None:
        return MONO if self.monochrome else self.cfa

    @property
    def varies_across_frame(self) -> bool:
        varying = self.imbalance is not None and self.imbalance[0, 0].size > 1
        patterned = self.fixed_pattern or any(gain.fixed_pattern for gain in self.other_gains or ())
        return bool(len(self.defects) or self.shading is not None or varying or patterned)

    @property
    def is_tied_to_size(self) -> bool:
        return bool(self.size) and self.varies_across_frame

    @property
    def lit_shadings(self) -> list[LitShading]:
        """Each whose light is known."""
        if self.shading is None or self.shading_white_balance is None:
            return []
        return [LitShading(self.shading_white_balance, self.shading), *(self.other_shading or ())]

    def at_depth(self, bits: int | None) -> Profile:
        """With the levels in the codes of a capture of so many bits; 0 stands for floats to 1."""
        own = self.level_bits or self.depth
        if bits is None or own is None or self.companding:
            return self
        scale = 2.0 ** (bits - own)
        white = self.white and self.white * scale
        others = (
            entry if entry.black is None else entry._replace(black=entry.black * scale)
            for entry in self.other_gains or ()
        )
        return replace(
            self,
            level_bits=None,
            other_gains=tuple(others) or None,
            black=None if self.black is None else self.black * scale,
            white=math.floor(white) if white and bits and scale < 1 else white,
        )

    def with_patterns(self, change: Callable[[PatternFile], PatternFile | None]) -> Profile:
        """With every gain's fixed pattern changed."""
        others = (
            entry._replace(fixed_pattern=entry.fixed_pattern and change(entry.fixed_pattern))
            for entry in self.other_gains or ()
        )
        own = self.fixed_pattern and change(self.fixed_pattern)
        return replace(self, fixed_pattern=own, other_gains=tuple(others) or None)

    def layout_under(self, given: Layout) -> Layout:
        """`given`, completed. A stride and a header belong to the format they were stated for."""
        if not (given.size or given.format or self.format):
            return replace(given, bits=given.bits or self.bits, align=given.align or self.align)
        names = ["size", "format"]
        same_format = self.format is None or given.format in (None, self.format)
        if same_format:
            names += ["align", "offset"]
            if given.size is None or self.size is None or given.size[0] == self.size[0]:
                names += ["stride"]
        own = {name: getattr(self, name) for name in names}
        if (given.format or self.format) in OF_ANY_DEPTH:
            own["bits"] = self.depth
        elif given.format in (None, self.format):
            own["bits"] = self.bits
        return replace(given, **{n: v for n, v in own.items() if getattr(given, n) is None})
