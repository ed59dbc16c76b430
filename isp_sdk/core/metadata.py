"""All that is known about a frame besides its samples."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import NDArray

from isp_sdk.core.capture import Calibration, Exif, Triple
from isp_sdk.core.cfa import CFA
from isp_sdk.core.corrections import Opcode, Positions
from isp_sdk.core.framing import Framing, Placement, Shape
from isp_sdk.core.geometry import Rect
from isp_sdk.core.layers import Layers
from isp_sdk.core.levels import Levels
from isp_sdk.core.quad_exposures import QuadExposures
from isp_sdk.core.shading import combined_shading
from isp_sdk.core.shading_by_light import ShadingByLight
from isp_sdk.core.tone_gains import GainTable, HdrBoost

Applied = Mapping[str, Mapping[str, Any]]
ColorSpace = Literal["srgb", "display-p3", "rec2020"]

_CAPTURED = Placement()


@dataclass(frozen=True, eq=False, kw_only=True)
class Metadata:
    """Immutable: a stage gives a changed copy, with `dataclasses.replace` or `noting`."""

    # The capture's facts, which stay true through a run.
    source: str = "frame"
    """What messages call the capture."""
    camera: str = ""
    exif: Exif = field(default_factory=Exif)
    sensor: str = ""
    """The name of the profile that completed this."""
    frames_in_file: int = 1
    exposure_time: float | None = None
    """In seconds."""
    analogue_gain: float | None = None
    """As a factor: 1 is the sensor's base gain."""
    quad_exposures: QuadExposures | None = None
    """Of a quad's four pixels. `black_level` puts them on one scale."""
    depth: int | None = None
    """The bits that the file's codes take, or 0 for floats that end at 1."""
    calibrations: tuple[Calibration, ...] = ()
    analog_balance: Triple = (1.0, 1.0, 1.0)
    output_referred: bool = False
    """Whether the samples have had a tone curve already, and so get no other."""
    shading_by_light: ShadingByLight | None = None
    """A profile's, from which the gain map among the opcodes is chosen."""
    side_inputs: Mapping[str, object] = field(default_factory=dict)
    """Named data that goes with the frame, such as an event stream."""

    layers: Layers = field(default_factory=Layers)
    """What each source states. `cfa` and `levels` hold the outcome."""
    detect: bool = True
    """Whether the samples may be searched for what no layer states."""
    looked_for: frozenset[str] = frozenset()
    """What has been sought in the samples, so that it is done once."""

    # The samples' state: what has been done to them, and what is still to do.
    cfa: CFA | None = None
    captured_cfa: CFA | None = None
    """The sensor's own, once a stage has demosaiced or changed `cfa`."""
    events_filled: bool = False
    defects: NDArray[np.bool_] | None = None

    levels: Levels | None = None
    """None once the codes have been normalised."""
    gamma_encoded: bool = False
    """Whether the codes went through the sRGB transfer function."""
    rendered: bool = False
    """Whether the colours are a finished photo's, as in simulations, and not a sensor's."""
    linear_limit: float = 1.0
    """The share of white above which the sensor's response may bend."""
    opcodes: tuple[Opcode, ...] = ()
    """Those that have not been applied yet."""
    gain_table: GainTable | None = None
    """The capture's own local tone, until it has been applied."""
    baseline_exposure: float = 0.0
    exposure_compensation: float = 0.0
    """The stops that the user has asked for so far, in `baseline_exposure` or in `scale`."""
    hdr_stops: float = 0.0
    """How far white lies above an ordinary exposure's white. It is above 0 for an HDR capture.

    White, 1, is where the shortest exposure clips, and the longest clips at 2 ** -hdr_stops.
    """
    noise: tuple[float, float] | None = None
    """(shot, read) before any gain, with white at 1: variance = shot × signal + read².

    Zeros say that it has been removed.
    """
    noise_left: tuple[float, float] = (1.0, 1.0)
    """What merging pixels has multiplied the sensor's shot and read noise by, as in `noise`."""
    noise_floor: float = 0.0
    """The read noise or one code, whichever is larger, before any gain. Denoising leaves it."""

    neutral: Triple | None = None
    """The camera's response to white, before white balance."""
    gains: Triple = (1.0, 1.0, 1.0)
    """The white balance that the samples have had."""
    balanced: bool = False
    shading: tuple[Opcode, ...] = ()
    """The gain maps that they have had."""
    scale: float = 1.0
    """Any further gain that they have had, the same for every sample."""
    color_matrix: NDArray[np.float64] | None = None
    """From camera RGB to `space`, once they have had it."""
    space: ColorSpace = "srgb"
    hdr_boost: HdrBoost | None = None
    """Where `tone.hdr` asked for it. A JPEG of this picture is then Ultra HDR."""

    placement: Placement = _CAPTURED
    crop: Rect | None = None
    """Still to be cut."""
    orientation: int = 1
    pixel_aspect: float = 1.0
    """A pixel's width over its height."""

    # The run's report.
    notes: tuple[str, ...] = ()
    """What was assumed, found or skipped."""
    applied: Applied = field(default_factory=dict)
    """The values that each stage resolved, by the stage's name."""
    seconds: Mapping[str, float] = field(default_factory=dict)
    """The time that each stage took, summed over the threads."""

    def noting(self, note: str) -> Self:
        """A copy with a note for the user, which is given once however often it is made."""
        return self if note in self.notes else replace(self, notes=(*self.notes, note))

    @property
    def is_as_captured(self) -> bool:
        """Whether each sample is still the sensor's own pixel, in its own place."""
        return self.captured_cfa is None and self.placement == _CAPTURED

    @property
    def has_quad_exposures(self) -> bool:
        return self.quad_exposures is not None and self.quad_exposures.differ

    @property
    def has_gain(self) -> bool:
        return bool(self.shading) or self.gains != (1, 1, 1) or self.scale != 1

    def color_gains(self, rows: Positions, columns: Positions) -> NDArray[np.float32]:
        """(rows, columns, 3): all the gain so far, at these positions in the captured frame."""
        gains = np.multiply(self.gains, self.scale, dtype=np.float32)
        shading = combined_shading(self.shading, self.captured_cfa or self.cfa)
        if shading is None:
            return np.broadcast_to(gains, (len(rows), len(columns), 3))
        return np.stack([shading.gains(rows, columns, c) * gains[c] for c in range(3)], axis=-1)

    def sample_gains(self, region: Rect) -> NDArray[np.float32]:
        """All the gain so far on each sample of a region, and so the level at which it clipped.

        The noise follows it: variance = gain × shot × signal + (gain × read)².
        """
        cfa = self.cfa and self.cfa.shifted(region.top, region.left)
        if not self.is_as_captured:
            lines = (np.arange(region[axis], region[axis + 2]) for axis in (0, 1))
            gains = self.color_gains(*map(self.placement.captured, lines, (0, 1)))
            if cfa is None:
                return gains
            return np.take_along_axis(gains, cfa.colours(*region.shape)[..., None], 2)[..., 0]
        even = np.multiply(self.gains, self.scale, dtype=np.float32)
        gains = even[cfa.colours(*region.shape)] if cfa else np.tile(even, (*region.shape, 1))
        for opcode in self.shading:
            opcode.apply(gains, region, self.cfa)
        return gains

    @property
    def average_noise(self) -> tuple[float, float] | None:
        """`noise` as shading and scale have raised it over the frame, without white balance."""
        if self.noise is None:
            return None
        shading = combined_shading(self.shading, self.captured_cfa or self.cfa)
        # The outermost nodes stand for half a cell each, so the cells' corners are averaged.
        grid = np.ones((2, 2)) if shading is None else shading.grid.astype(np.float64)
        gains = self.scale * (grid[1:, 1:] + grid[1:, :-1] + grid[:-1, 1:] + grid[:-1, :-1]) / 4
        return self.noise[0] * float(gains.mean()), self.noise[1] * float(np.mean(gains**2) ** 0.5)

    def framing(self, shape: Shape) -> Framing:
        """How samples of this shape become the upright picture."""
        return Framing(self.crop or Rect(0, 0, *shape), self.orientation, self.pixel_aspect)

    def cut(self) -> Self:
        """The state of the samples inside `crop`."""
        if self.crop is None:
            return self
        return replace(self, crop=None, placement=self.placement.within(self.crop, self.crop.shape))
