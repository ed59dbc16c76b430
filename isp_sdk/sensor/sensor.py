"""A loaded sensor profile, which makes frames of a camera's buffers."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from os import PathLike
from typing import Any

import numpy as np

from isp_sdk.core.arguments import check_path, check_type
from isp_sdk.core.buffers.layout import Layout
from isp_sdk.core.buffers.wrapping import depth_of_layout
from isp_sdk.core.cfa import CFA, MONO, parse_pattern
from isp_sdk.core.companding import Knees, parse_companding
from isp_sdk.core.errors import ConfigError
from isp_sdk.core.frame import Frame
from isp_sdk.core.geometry import Rect
from isp_sdk.core.layers import Layer
from isp_sdk.core.stated_levels import Numbers
from isp_sdk.core.yaml_text import read_bounded
from isp_sdk.sensor.describing import described
from isp_sdk.sensor.modes import in_mode, likely_size, parse_window, sizes_of
from isp_sdk.sensor.parsing import MAX_BYTES, find_profile, parse_profile
from isp_sdk.sensor.precedence import with_layer
from isp_sdk.sensor.profile import Profile


@dataclass(frozen=True, eq=False)
class Sensor:
    """A sensor profile, read once and checked.

    >>> frame = Sensor.load("simulated-hybridevs").frame(np.zeros((8, 8), np.uint16))
    >>> str(frame.metadata.cfa)
    'RRGG/REGG/GGBB/GGBE'
    """

    name: str
    _profile: Profile

    @classmethod
    def load(cls, sensor: str | PathLike[str]) -> Sensor:
        """From a file, or a built-in's name."""
        check_path("sensor", sensor)
        path = find_profile(sensor)
        profile = parse_profile(read_bounded(path, MAX_BYTES), str(path))
        if not profile.parts:
            raise ConfigError(f"{path}: this profile is empty. Fill it with `isp calibrate`.")
        return cls(str(sensor), profile)

    def frame(
        self,
        samples: Any,
        cfa: str | CFA | None = None,
        black: Numbers | None = None,
        white: Numbers | None = None,
        *,
        gains: Numbers | None = None,
        layout: Layout | None = None,
        exposure_time: float | None = None,
        analogue_gain: float | None = None,
        event_stream: object = None,
        window: str | Sequence[int] | None = None,
        quad_exposures: str | Numbers | None = None,
        companding: Knees | None = None,
        detect: bool = True,
    ) -> Frame:
        """Wraps H × W codes, or a buffer in the profile's layout, without a copy.

        The keywords are those of `Frame.from_array`, and outrank the profile. `window` is the
        (x, y, width, height) of the profile's full frame that the samples show; if they are
        smaller, they are binned. With `detect=False`, nothing that the profile leaves out is
        sought in the samples.

        >>> codes = np.zeros((240, 320), np.uint16)
        >>> frame = Sensor.load("simulated-hybridevs").frame(codes, window=(2, 0, 640, 480))
        >>> str(frame.metadata.cfa)
        'GR/BG'
        """
        check_type("layout", layout, Layout | None, "a Layout")
        profile, area, pattern = self._profile, parse_window(window), parse_pattern(cfa)
        size = _size_in_window(samples, area, profile) if area else profile.size
        unpacked = (
            isinstance(samples, np.ndarray) and samples.shape[::-1] == size and samples.itemsize > 1
        )
        if (layout and layout.format) or (profile.format and not unpacked):
            layout = layout or Layout()
            layout = profile.layout_under(replace(layout, size=layout.size or size))
        bits = (layout and depth_of_layout(layout)) or profile.depth
        largest = white if white is not None else 2**bits - 1 if bits else profile.white
        if curve := parse_companding(companding) or profile.companding:
            largest, bits = white, curve.top_code.bit_length()
        if not (pattern or profile.pattern) or (largest is None and not curve):
            raise ConfigError(f"{self.name}: a buffer needs a profile with 'cfa' and 'bits'.")
        frame = Frame.from_array(
            samples,
            pattern or (profile.cfa.without_events() if profile.cfa else MONO),
            0 if black is None else black,
            largest,
            gains=gains,
            layout=layout,
            exposure_time=exposure_time,
            analogue_gain=analogue_gain,
            event_stream=event_stream,
            quad_exposures=quad_exposures,
            companding=curve,
            detect=detect,
        )
        levels, layers = frame.metadata.levels, frame.metadata.layers.as_read()
        assert levels
        given = Layer(
            cfa=pattern if isinstance(pattern, CFA) else None,
            black=None if black is None else levels.black,
            white=None if white is None else float(levels.white.max()),
            companding=parse_companding(companding),
            quad_exposures=frame.metadata.quad_exposures,
        )
        # Samples in a word's high bits are not shifted, so their levels are.
        depth = bits if curve else depth_of(levels.white.max())
        metadata = replace(frame.metadata, depth=depth, layers=layers)
        frame = replace(frame, metadata=with_layer(metadata, "caller", given))
        profile = in_mode(profile, area, frame.bounds.shape[::-1])
        return replace(frame, metadata=described(frame, profile, self.name))


def _size_in_window(samples: Any, window: Rect, profile: Profile) -> tuple[int, int]:
    """An array's rows tell the binning, and so does a flat buffer's length."""
    try:
        memory = memoryview(samples)
    except (TypeError, ValueError):
        return sizes_of(window)[0]  # `Frame.from_array` says what is wrong with it
    by_rows = (size for size in sizes_of(window) if memory.ndim > 1 and size[1] == len(memory))
    return next(by_rows, None) or likely_size(window, profile, Layout(), memory.nbytes)


def depth_of(white: float) -> int:
    """The bits that codes up to this level take; 0 for floats that end at 1."""
    return int(white).bit_length() if white > 1 else 0


def profile_of(sensor: Sensor) -> Profile:
    return sensor._profile
