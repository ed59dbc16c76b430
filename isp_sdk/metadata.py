"""All that is known about a frame besides its samples."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from isp_sdk.cfa import CFA, Site
from isp_sdk.corrections import Opcode
from isp_sdk.geometry import Rect
from isp_sdk.levels import Levels

Triple = tuple[float, float, float]
ColourSpace = Literal["srgb", "display-p3", "rec2020"]
Origin = Literal["caller", "profile", "file", "samples"]


@dataclass(frozen=True, eq=False)
class HueSatMap:
    """What a DNG profile corrects after its matrix, in the HSV of linear ProPhoto RGB."""

    table: NDArray[np.float32]
    """(values, hues, saturations, 3): a hue shift in degrees, and factors for the other two."""
    srgb_values: bool = False
    """Whether a table with several values takes them through the sRGB transfer function."""


@dataclass(frozen=True, eq=False)
class Calibration:
    """A camera's colour under one illuminant, in the terms of the DNG specification."""

    illuminant: int
    """EXIF's LightSource code."""
    color_matrix: NDArray[np.float64]
    forward_matrix: NDArray[np.float64] | None = None
    camera_calibration: NDArray[np.float64] = field(default_factory=lambda: np.eye(3))
    illuminant_xy: tuple[float, float] | None = None
    """For a light that has no code."""
    hue_sat_map: HueSatMap | None = None


class Tag(NamedTuple):
    """A TIFF field: its type's code, and its values as little-endian bytes."""

    type: int
    data: bytes


class Exif(NamedTuple):
    """The fields that carry over to an output, by directory and tag number."""

    main: Mapping[int, Tag] = {}
    photo: Mapping[int, Tag] = {}
    gps: Mapping[int, Tag] = {}


@dataclass(frozen=True, eq=False, kw_only=True)
class Metadata:
    source: str = "frame"
    """What messages call the capture."""
    camera: str = ""
    exif: Exif = field(default_factory=Exif)
    sensor: str = ""
    """The name of the profile that completed this."""
    frames_in_file: int = 1

    cfa: CFA | None = None
    cfa_origin: Origin = "file"
    events_origin: Origin | None = None
    """None while nothing has said whether there are event sites."""
    stated_events: tuple[Site, ...] | None = None
    """Sites from a red quad, which can be placed only once the true pattern is known."""
    looked_for: frozenset[str] = frozenset()
    """What has been sought in the samples, so that it is done once."""
    events_filled: bool = False
    defects: NDArray[np.bool_] | None = None

    levels: Levels | None = None
    """None once the codes have been normalised."""
    depth: int | None = None
    """The bits that the file's codes take, or 0 for floats that end at 1."""
    caller_levels: frozenset[str] = frozenset()
    """Which of `black` and `white` were given on reading, and so outrank a pipeline's."""
    gamma_encoded: bool = False
    """Whether the codes went through the sRGB transfer function."""
    rendered: bool = False
    """Whether the colours are a finished photo's, as in simulations, and not a sensor's."""
    output_referred: bool = False
    """Whether the samples have had a tone curve already, and so get no other."""
    linear_limit: float = 1.0
    """The share of white above which the sensor's response may bend."""
    opcodes: tuple[Opcode, ...] = ()
    baseline_exposure: float = 0.0
    noise: tuple[float, float] | None = None
    """(shot, read) before white balance, with white at 1: variance = shot × signal + read².

    Zeros say that it has been removed.
    """

    calibrations: tuple[Calibration, ...] = ()
    analog_balance: Triple = (1.0, 1.0, 1.0)
    neutral: Triple | None = None
    """The camera's response to white, before white balance."""
    gains: Triple = (1.0, 1.0, 1.0)
    """The white balance that the samples have had."""
    space: ColourSpace = "srgb"

    crop: Rect | None = None
    orientation: int = 1
    pixel_aspect: float = 1.0
    """A pixel's width over its height."""

    notes: tuple[str, ...] = ()
    """What was assumed, found or skipped."""
    applied: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    """The values that each stage resolved, by the stage's name."""
    seconds: Mapping[str, float] = field(default_factory=dict)
    """The time that each stage took, summed over the threads."""

    def noting(self, note: str) -> Metadata:
        return self if note in self.notes else replace(self, notes=(*self.notes, note))
