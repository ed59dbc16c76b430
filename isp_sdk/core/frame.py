"""The value that readers give, stages change and writers take."""

from __future__ import annotations

from dataclasses import dataclass, replace
from enum import Enum
from typing import Any

import numpy as np
from numpy.typing import NDArray

from isp_sdk.core.arguments import check_type
from isp_sdk.core.buffers.layout import Layout
from isp_sdk.core.buffers.layout_checks import check_assumed_white, check_stated_white
from isp_sdk.core.buffers.packing import as_grey, shifted_down
from isp_sdk.core.buffers.wrapping import check_array, lowered_to_fit, wrap_buffer
from isp_sdk.core.cfa import CFA, MONO, parse_pattern
from isp_sdk.core.companding import Knees, parse_companding
from isp_sdk.core.errors import InputError
from isp_sdk.core.geometry import Rect
from isp_sdk.core.layers import Layer, Layers
from isp_sdk.core.levels import Levels
from isp_sdk.core.metadata import Metadata
from isp_sdk.core.quad_exposures import parse_quad_exposures
from isp_sdk.core.shot import shot_facts
from isp_sdk.core.stated_levels import Numbers, black_tile, neutral_from_gains, white_level

Samples = NDArray[np.float32]


class Domain(Enum):
    """What the samples mean. Past the raw domains they are float32, 0 at black and 1 at white.

    >>> Domain.RAW_MOSAIC.is_mosaic, Domain.CAMERA_RGB.is_raw
    (True, False)
    """

    RAW_MOSAIC = "raw mosaic codes"
    RAW_RGB = "raw RGB codes"
    MOSAIC = "a mosaic"
    CAMERA_RGB = "camera RGB"
    LINEAR_RGB = "linear RGB"
    DISPLAY = "a finished picture"

    @property
    def is_mosaic(self) -> bool:
        """Whether there is one colour a pixel, so that the samples are H × W."""
        return self in (Domain.RAW_MOSAIC, Domain.MOSAIC)

    @property
    def is_raw(self) -> bool:
        """Whether the samples are still the sensor's codes."""
        return self in (Domain.RAW_MOSAIC, Domain.RAW_RGB)


@dataclass(frozen=True, eq=False)
class Frame:
    """Samples, what they mean, and all that is known about them. It is never changed.

    >>> Frame.from_array(np.zeros((4, 6), np.uint16), "rggb", white=1023).samples.shape
    (4, 6)
    """

    samples: NDArray[Any]
    """H × W for a mosaic, otherwise H × W × 3."""
    domain: Domain
    metadata: Metadata

    @classmethod
    def from_array(
        cls,
        samples: Any,
        cfa: str | CFA | None = None,
        black: Numbers = 0,
        white: Numbers | None = None,
        *,
        gains: Numbers | None = None,
        layout: Layout | None = None,
        exposure_time: float | None = None,
        analogue_gain: float | None = None,
        event_stream: object = None,
        quad_exposures: str | Numbers | None = None,
        companding: Knees | None = None,
        detect: bool = True,
    ) -> Frame:
        """Wraps raw codes without a copy: H × W with a `cfa`, or H × W × 3 without one.

        With a `layout`, `samples` is any buffer of bytes, packed or with padded rows. `black` and
        `white` are in codes: one number, or one for each colour in rawpy's order. `white` defaults
        to the largest code, and to 1 for floats. `gains` is the white balance as shot.
        `exposure_time` (seconds) and `analogue_gain` are what the sensor used for this frame, and
        `event_stream` holds the events that go with it, or is their file. With `detect=False`,
        cells, exposures, event sites, focus pixels, junk lines and the white level are not sought.
        `quad_exposures` are those of a quad's pixels, row by row, such as (16, 4, 4, 1).
        `companding` is (code, linear) knee points; `black` and `white` are then linear values.

        >>> frame = Frame.from_array(np.zeros((4, 6), np.uint16), "rggb", [64] * 4, 1023)
        >>> frame.domain.value, frame.bounds.shape
        ('raw mosaic codes', (4, 6))
        """
        check_type("layout", layout, Layout | None, "a Layout")
        check_type("detect", detect, bool, "True or False")
        layout, stated_white = layout or Layout(), white_level(white)
        pattern = parse_pattern(layout.pattern if cfa is None else cfa)
        codes, largest_code, scale, notes = wrap_buffer(samples, layout, pattern)
        check_array(codes, pattern)
        exposures, curve = parse_quad_exposures(quad_exposures), parse_companding(companding)
        if curve:  # its table is for the codes themselves, wherever in their words they lie
            codes, scale = shifted_down(codes, scale.bit_length() - 1), 1
            if not largest_code:
                codes, notes = lowered_to_fit(codes, largest_code := curve.top_code, notes)
        if stated_white and not largest_code:
            codes, notes = lowered_to_fit(codes, stated_white, notes)
        top = (largest_code or _largest_of(codes.dtype)) if stated_white is None else stated_white
        mosaic = pattern if isinstance(pattern, CFA) else None
        tile, black_notes = black_tile(black, mosaic)
        if curve:
            kept = stated_white is not None
            levels = Levels.uniform(0, top).with_companding(curve, True, keep_white=kept)
            levels = replace(levels, black=tile)
        else:
            levels = Levels(tile * scale, np.full(1, float(top * scale)))
        metadata = Metadata(
            cfa=mosaic,
            layers=Layers(
                caller=Layer(
                    None if cfa is None else mosaic, companding=curve, quad_exposures=exposures
                ),
                file=Layer(white=float(top * scale)),
            ),
            levels=levels,
            quad_exposures=exposures,
            neutral=(1.0, 1.0, 1.0) if pattern == MONO else neutral_from_gains(gains),
            notes=(*notes, *black_notes),
            detect=detect,
            **shot_facts(exposure_time, analogue_gain, event_stream),
        )
        return BufferFrame(
            as_grey(codes) if pattern == MONO else codes,
            Domain.RAW_MOSAIC if mosaic else Domain.RAW_RGB,
            metadata,
            white_assumed=stated_white is None and not largest_code,
        )

    @classmethod
    def raw(cls, codes: NDArray[Any], metadata: Metadata) -> Frame:
        """Raw codes with another frame's metadata, whose pattern decides the domain."""
        return cls(codes, Domain.RAW_MOSAIC if metadata.cfa else Domain.RAW_RGB, metadata)

    def _compact(self) -> Frame:
        """For writers: this frame, or a finished picture as the 16-bit codes that it is held in."""
        return self

    @property
    def bounds(self) -> Rect:
        """The whole of the stored samples, in pixels."""
        return Rect(0, 0, self.samples.shape[0], self.samples.shape[1])


@dataclass(frozen=True, eq=False)
class BufferFrame(Frame):
    """The caller's memory. It may be filled after it is wrapped, so each run looks at it again."""

    white_assumed: bool = False
    """Whether nothing but the samples' type tells the white level."""

    def check_white(self, applied: float) -> None:
        """Refuses codes of another scale than the white level that a run is about to apply."""
        levels, layers = self.metadata.levels, self.metadata.layers
        if levels is None:
            return
        if not self.white_assumed:
            check_stated_white(self.samples, max(layers.file.white or 0, applied))
        elif applied == _largest_of(self.samples.dtype) and not layers.is_given("white"):
            check_assumed_white(self.samples, float(levels.black.max()))
        else:
            check_stated_white(self.samples, applied)


def _largest_of(dtype: np.dtype[Any]) -> float:
    if dtype.kind == "f":
        return 1.0
    if dtype.itemsize > 2:
        raise InputError(f"{dtype} does not tell the white level. Give it as well.")
    return float(np.iinfo(dtype).max)
