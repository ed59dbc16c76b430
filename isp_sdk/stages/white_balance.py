"""Makes the light's own colour neutral."""

import re
from collections.abc import Mapping
from dataclasses import replace
from functools import cache, lru_cache
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, field_validator

from isp_sdk.color.camera import CameraColor, calibration_of_space
from isp_sdk.color.light_estimate import estimate_light, for_camera, grey_world
from isp_sdk.color.light_model import SHIPPED, LightModel, read_light_model
from isp_sdk.color.spaces import D65, light_to_xy, xy_to_mired, xy_to_xyz
from isp_sdk.core.capture import Calibration, Triple
from isp_sdk.core.cfa import CFA
from isp_sdk.core.frame import Domain
from isp_sdk.core.geometry import Rect
from isp_sdk.core.metadata import Metadata
from isp_sdk.core.stated_levels import BALANCE_LIMITS
from isp_sdk.filters.gains import multiply_lines
from isp_sdk.graph import light
from isp_sdk.graph.operators import blend
from isp_sdk.graph.pictures import cell_colors, repeated, tents
from isp_sdk.graph.tensor import Tensor, Value
from isp_sdk.pipeline.graph_step import GraphSource, GraphStep, NeedsFrameError
from isp_sdk.pipeline.sampling import overview_factor
from isp_sdk.pipeline.stage import Samples, Source, Stage, Step
from isp_sdk.pipeline.step import SMOOTHING
from isp_sdk.stages.parameters import sound_file, split_numbers

Gain = Annotated[float, Field(ge=BALANCE_LIMITS[0], le=BALANCE_LIMITS[1])]

_KELVINS = 2000, 20000
_MIREDS = np.arange(50, 501, 10)  # where a graph tabulates the gains for a temperature
_TINT_STOPS = np.array([0, -0.005, 0])
_PLAIN = {"kelvin": "none", "tint": 0}


class _Values(NamedTuple):
    gains: NDArray[np.float64]
    origin: str
    measured: bool = True
    """False for an estimate that no frame has shown the light for."""


class WhiteBalance(Stage):
    """Multiplies each colour by a gain, scaled so that the smallest is 1."""

    domains: ClassVar = {Domain.MOSAIC: Domain.MOSAIC, Domain.CAMERA_RGB: Domain.CAMERA_RGB}
    keeps_statistics: ClassVar = True
    graph_on_cuda: ClassVar = True
    controls: ClassVar = {"gains", "kelvin", "tint"}

    gains: Literal["auto", "estimate", "grey_world"] | tuple[Gain, Gain, Gain] = Field(
        "auto",
        description="Red, green and blue; "
        "auto is as shot, or an estimate where the capture has none.",
    )
    kelvin: Literal["none"] | Annotated[float, Field(ge=_KELVINS[0], le=_KELVINS[1])] = Field(
        "none", description="The light's colour temperature, in place of gains."
    )
    tint: float = Field(
        0, ge=-150, le=150, description="On top of either: 100 is half a stop towards magenta."
    )
    clip: bool = Field(True, description="Clip at white, so that blown highlights stay neutral.")

    smoothing: float = Field(
        SMOOTHING,
        ge=0,
        lt=1,
        description="In a stream, how much of the last frame's gains an estimate keeps.",
    )

    model: Annotated[str, sound_file(read_light_model, "auto")] = Field(
        "auto",
        description="For estimates: a file from `isp train-white-balance`, or auto for ours.",
    )

    @field_validator("gains", mode="before")
    @classmethod
    def _gains_as_text(cls, value: object) -> object:
        is_grey_world = isinstance(value, str) and re.fullmatch("(?i)gray.?world", value)
        return "grey_world" if is_grey_world else split_numbers(value)

    @field_validator("kelvin", mode="before")
    @classmethod
    def _kelvin_with_its_unit(cls, value: object) -> object:
        return value.rstrip("Kk ") if isinstance(value, str) else value

    def with_controls(self, values: Mapping[str, Any]) -> Self:
        """A caller's gains are the whole balance, so that those of one frame repeat it."""
        return super().with_controls({**_PLAIN, **values} if "gains" in values else values)

    def for_dng(self) -> Stage:
        """A blown sample must end at the white level, or it is neutral for one balance alone."""
        return self.model_copy(update={"clip": False})

    def for_burst(self, applied: Mapping[str, Any]) -> Stage:
        """Frames can be merged only under one balance."""
        return self.model_copy(update={**_PLAIN, "gains": applied["gains"]})

    def remembers(self, applied: Mapping[str, Any]) -> bool:
        """Gains that were given, or came with a frame, must not steer later estimates."""
        return applied.get("origin") == "estimated"

    def _values(self, source: Source) -> _Values:
        metadata = source.metadata
        if self.kelvin != "none":
            return _Values(_gains_for(self.kelvin, metadata), "given")
        if isinstance(self.gains, tuple):
            return _Values(np.array(self.gains), "given")
        if self.gains == "auto" and metadata.neutral:
            return _Values(1 / np.multiply(metadata.neutral, metadata.gains), "as shot")
        gains, measured = self._estimate_smoothly(source)
        return _Values(gains, "estimated", measured)

    def prepare(self, source: Source) -> Step:
        metadata, cfa = source.metadata, source.metadata.cfa
        gains, origin, measured = values = self._values(source)
        if origin == "estimated" and self.gains == "auto":
            metadata = metadata.noting(
                "no white balance is recorded, so the gains are estimated. "
                "To give them: --set white_balance.gains=R,G,B"
            )
        if self.kelvin != "none" and not _absolute_calibrations(metadata):
            metadata = metadata.noting(
                "no colour matrix says how this sensor sees a light, so kelvin takes it to be "
                "balanced for 6500 K. To measure one: isp calibrate color"
            )
        gains = gains * 2 ** (self.tint * _TINT_STOPS)
        gains = (gains / gains.min()).astype(np.float32)

        @cache
        def lines_of_gains(left: int, width: int) -> Samples:
            if cfa is None:
                return np.tile(gains, (1, width))
            return np.asarray(gains[cfa.shifted(0, left).colours(cfa.shape[0], width)], order="C")

        def apply(samples: Samples, region: Rect) -> Samples:
            out = samples if samples[0].flags.c_contiguous else np.ascontiguousarray(samples)
            lines, limit = lines_of_gains(region.left, region.shape[1]), 1 if self.clip else np.inf
            multiply_lines(out.reshape(len(out), -1), lines, region.top, np.float32(limit))
            return out

        total = gains * np.array(metadata.gains)
        neutral = tuple((1 / total).tolist())
        applied: dict[str, object] = {"gains": tuple(gains.tolist()), "origin": origin}
        if calibrations := _absolute_calibrations(metadata):
            applied["kelvin"] = _kelvin(calibrations, tuple(metadata.analog_balance), neutral)
        if self.tint:
            applied["tint"] = self.tint
        if not measured:
            applied["provisional"] = True
        after = replace(metadata, gains=tuple(total.tolist()), neutral=neutral, balanced=True)
        return Step(after, apply, applied, values=values)

    def graph(self, source: GraphSource) -> GraphStep:
        metadata, note = None, ""
        try:
            default = source.values(self._values).gains
        except NeedsFrameError:
            default = usual_gains(source.metadata)
            fixed = self.model_copy(update={"gains": tuple(default.tolist())})
            note = (
                "needs the whole frame for an estimate, so the graph takes its `gains` input, "
                f"which is {','.join(f'{gain:.3g}' for gain in default)} if left out. "
                "For another default: --set white_balance.gains=R,G,B"
            )
            metadata = fixed.prepare(source.frameless()).metadata
        gains: Any = default * 2 ** (self.tint * _TINT_STOPS)
        if isinstance(source.gains, Tensor):  # the controls are for the first such stage
            gains = source.graph.variable(gains / gains.min())
        else:
            given = self._controlled_gains(source, default / default.min())
            gains = given * (1 / given).max(0)
            if source.graph.for_camera:
                source.graph.outputs["estimated_gains"] = self._estimate_in_graph(source, gains)
        if cfa := source.metadata.cfa:
            balanced = source.samples * by_site(gains, cfa, source.samples)
        else:
            balanced = source.samples * gains.reshape(1, 3, 1, 1)
        balanced = balanced.clip(high=1) if self.clip else balanced
        note = "" if source.graph.for_camera else note  # there the estimate is an output
        return GraphStep(balanced, metadata, gains=gains * source.gains, note=note)

    def _controlled_gains(self, source: GraphSource, default: NDArray[np.float64]) -> Tensor:
        graph = source.graph
        gains = graph.control("gains", default)
        if graph.offers_looks or self.kelvin != "none":
            kelvin = graph.control("kelvin", 0 if self.kelvin == "none" else self.kelvin).reshape(1)
            table = np.array([_gains_for(1e6 / mired, source.metadata) for mired in _MIREDS])
            mired = 1000 / (kelvin.clip(*_KELVINS) * 0.001)  # a million is no float16
            nearness = tents((mired - _MIREDS[0]) / (_MIREDS[1] - _MIREDS[0]), len(_MIREDS))
            gains = blend(gains, (nearness @ table).reshape(3), kelvin.clip(0, 1))
        if graph.offers_looks or self.tint:
            gains = gains * 2.0 ** (graph.control("tint", self.tint).reshape(1) * _TINT_STOPS)
        return gains

    def _estimate_in_graph(self, source: GraphSource, given: Tensor) -> Tensor:
        """A black or blown frame tells nothing, and gives the `given` gains back."""
        metadata, cfa = source.metadata, source.metadata.cfa
        period = cfa.shape if cfa else (1, 1)
        factor = overview_factor(Rect(0, 0, *source.shape), period)
        means = cell_colors(source.samples, cfa, (factor * period[0], factor * period[1]))
        if self.gains == "grey_world":
            neutral, seen = light.grey_world(means)
        elif calibrations := _absolute_calibrations(metadata):
            camera = for_camera(calibrations, metadata.analog_balance, self._light_model)
            neutral, seen = light.learned_light(means, *camera)
        else:
            neutral, seen = light.shades_of_grey(means)
        return blend(given, (1 / neutral).reshape(3), seen.reshape(1))

    @property
    def _light_model(self) -> LightModel:
        return read_light_model(SHIPPED if self.model == "auto" else Path(self.model))

    def _estimate_smoothly(self, source: Source) -> tuple[NDArray[np.float64], bool]:
        """The gains, and whether this frame or an earlier one showed the light's colour."""
        metadata, so_far = source.metadata, np.array(source.metadata.gains, np.float32)
        calibrations = _absolute_calibrations(metadata)
        means = source.statistics().means
        if self.gains == "grey_world":
            neutral, lit = grey_world(means)
        elif calibrations:
            neutral, lit = estimate_light(
                means / so_far, calibrations, metadata.analog_balance, self._light_model
            )
            neutral = neutral * so_far
        else:
            neutral, lit = estimate_light(means, ())
        gains = neutral.max() / neutral
        if source.previous.get("origin") != "estimated":
            return gains, lit
        last = source.previous["gains"] / 2 ** (source.previous.get("tint", 0) * _TINT_STOPS)
        last, was_lit = last / last.min(), "provisional" not in source.previous
        if lit != was_lit:  # a black or blown frame tells nothing, so it has no say
            return gains if lit else last, True
        return gains + self.smoothing * (last - gains), lit


def by_site(colors: Value, cfa: CFA, mosaic: Tensor) -> Tensor:
    """H × W, with the one of three values that belongs to each sample's colour."""
    tile = np.eye(3)[cfa.colours(*cfa.shape).ravel()] @ colors.reshape(3, 1)
    return repeated(tile.reshape(*cfa.shape), mosaic)


def _gains_for(kelvin: float, metadata: Metadata) -> NDArray[np.float64]:
    calibrations, analog_balance = _absolute_calibrations(metadata), metadata.analog_balance
    if not calibrations:
        calibrations, analog_balance = (calibration_of_space("srgb", metadata.neutral),), (1, 1, 1)
    neutral = CameraColor(calibrations, analog_balance).neutral_for(light_to_xy(kelvin))
    neutral = neutral * metadata.gains
    return np.asarray(1 / np.nan_to_num(neutral / neutral.max(), nan=1).clip(BALANCE_LIMITS[0], 1))


def usual_gains(metadata: Metadata) -> NDArray[np.float64]:
    """Where there is no frame to go by: the pipeline's, then the profile's, and else all 1."""
    gains = np.array(metadata.layers.pipeline.gains or np.divide(1, metadata.neutral or (1, 1, 1)))
    return np.asarray(gains / gains.min())


def _absolute_calibrations(metadata: Metadata) -> tuple[Calibration, ...]:
    """None where the matrix is for balanced samples, as it can't tell a light's colour.

    That is a profile's matrix without gains, or the stand-in of a DNG that had no matrix.
    """
    if len(metadata.calibrations) == 1:
        daylight = metadata.calibrations[0].color_matrix @ xy_to_xyz(D65)
        if np.allclose(daylight, daylight[1], rtol=1e-3):
            return ()
    return metadata.calibrations


@lru_cache(maxsize=4)
def _kelvin(calibrations: tuple[Calibration, ...], analog_balance: Triple, neutral: Triple) -> int:
    """The light's correlated colour temperature."""
    with np.errstate(all="ignore"):
        white = CameraColor(calibrations, analog_balance).white_for(np.array(neutral))
        return int(round(1e6 / xy_to_mired(white), -1))
