"""From scene light to display values."""

from collections.abc import Callable
from dataclasses import replace
from itertools import pairwise
from typing import Annotated, Any, ClassVar, Literal, NamedTuple

import numpy as np
from pydantic import Field, field_validator

from isp_sdk.color.conversion import converter
from isp_sdk.color.look import curve_through, saturating, with_contrast
from isp_sdk.color.lookup import through_curves
from isp_sdk.color.spaces import rgb_to_xyz
from isp_sdk.color.tone_curve import CONTRAST, SHOULDER, apply_tone, lost_to_shoulder
from isp_sdk.core.errors import ConfigError
from isp_sdk.core.frame import Domain
from isp_sdk.core.geometry import Rect
from isp_sdk.core.metadata import ColorSpace, Metadata
from isp_sdk.core.tone_gains import HdrBoost
from isp_sdk.graph.lookup import through_curve
from isp_sdk.graph.operators import at_least, blend, concatenate
from isp_sdk.graph.pictures import srgb_encoded
from isp_sdk.graph.planes import channels, least, most, weighted
from isp_sdk.graph.tensor import Tensor
from isp_sdk.pipeline.graph_step import GraphSource, GraphStep
from isp_sdk.pipeline.stage import Samples, Source, Stage, Step
from isp_sdk.stages.local_tone import LocalGains, captured_gains, local_graph, measured_gains
from isp_sdk.stages.parameters import split_numbers

Share = Annotated[float, Field(ge=0, le=1)]

_HDR_LOCAL = 0.8
_CONTRASTS = 0.25, 4
_WHOLE_RANGE = np.array([[0, 0, 0], [1, 1, 1]], np.float32)
_BRIGHTEST = 2.0**12  # its power of the contrast is still a float16


class _Values(NamedTuple):
    exposure: float
    baseline: float
    curved: bool
    local: float


class Tone(Stage):
    """Applies exposure, local tone, a tone curve, the sRGB transfer function and a look."""

    domains: ClassVar = {Domain.LINEAR_RGB: Domain.DISPLAY, Domain.CAMERA_RGB: Domain.DISPLAY}
    controls: ClassVar = {"exposure", "curve", "contrast", "saturation", "points", "hdr"}
    graph_on_cuda: ClassVar = True

    curve: Literal["standard", "none"] = Field(
        "standard",
        description="standard is a photographic S-curve; "
        "none is colorimetric, without local tone or a look.",
    )
    exposure: float = Field(0, ge=-10, le=10, description="Stops, on top of BaselineExposure.")
    local: Literal["auto"] | Share = Field(
        "auto",
        description="How far shadows are lifted and highlights held, by region, in a scene of high "
        f"contrast; auto is {_HDR_LOCAL} for an HDR capture, and otherwise 0.",
    )
    contrast: float = Field(
        1,
        ge=_CONTRASTS[0],
        le=_CONTRASTS[1],
        description="The slope at mid grey. Black, grey and white stay.",
    )
    saturation: float = Field(1, ge=0, le=4, description="0 is black and white.")
    points: Literal["none"] | Annotated[tuple[tuple[Share, Share], ...], Field(max_length=257)] = (
        Field("none", description="A curve of your own, on display values: 0.25,0.2;0.75,0.8.")
    )
    hdr: bool = Field(False, description="Keeps what an HDR display adds, for an Ultra HDR JPEG.")

    @field_validator("points", mode="before")
    @classmethod
    def _points_as_text(cls, value: object) -> object:
        numbers = split_numbers(value)
        if not isinstance(numbers, list | tuple):
            return value
        if len(numbers) % 2:
            raise ValueError("give an input and an output for each point, as in 0.25,0.2;0.75,0.8")
        return list(zip(numbers[::2], numbers[1::2], strict=True)) or "none"

    @field_validator("points")
    @classmethod
    def _points_in_order(cls, points: Any) -> Any:
        if points != "none" and any(first[0] >= second[0] for first, second in pairwise(points)):
            raise ValueError("each point's input must be above the one before")
        return points

    def _values(self, source: Source) -> _Values:
        metadata = source.metadata
        curved = self.curve == "standard" and not metadata.output_referred
        local = _HDR_LOCAL * (metadata.hdr_stops > 0) if self.local == "auto" else self.local
        return _Values(self.exposure, metadata.baseline_exposure, curved, local * curved)

    @property
    def _own_curve(self) -> Any:
        return curve_through(() if self.points == "none" else self.points)

    def prepare(self, source: Source) -> Step:
        exposure, _, curved, local = values = self._values(source)
        metadata, captured, measured = self._noted(source.metadata), None, None
        if metadata.gain_table and self.curve == "standard":
            captured, metadata = captured_gains(metadata)
        applied: dict[str, Any] = {"exposure": source.metadata.baseline_exposure + exposure}
        if local:
            lit = replace(source, metadata=metadata)
            measured, measures = measured_gains(lit, local, exposure, captured)
            applied |= measures
        baseline = metadata.baseline_exposure + applied.get("brightening", 0)
        gain, white = _scaling(np.float64(exposure), baseline, curved)
        shoulder, tables = SHOULDER / white**CONTRAST, list(filter(None, (captured, measured)))
        look, placement = self._look(metadata.space), metadata.placement
        boost = HdrBoost(np.zeros(source.shape, np.float16), placement) if self.hdr else None

        def apply(samples: Samples, region: Rect) -> Samples:
            out = np.ascontiguousarray(samples)
            gains = [table.apply(out, placement, region) for table in tables]
            if boost:
                lost = lost_to_shoulder(out, float(gain), float(shoulder) if curved else None)
                boost.stops[region.slices()] = _boost(lost, tables, gains)
            apply_tone(out.reshape(-1), np.float32(gain), curved, np.float32(shoulder))
            if look:
                look(out)
            return out

        after = replace(metadata, baseline_exposure=0.0, gain_table=None, hdr_boost=boost)
        return Step(after, apply, applied, values=values)

    def _noted(self, metadata: Metadata) -> Metadata:
        if self.curve == "standard":
            done = metadata.output_referred
            return (
                metadata.noting("it has a tone curve already, and gets none.") if done else metadata
            )
        if (self.contrast, self.saturation, self.points) != (1, 1, "none"):
            metadata = metadata.noting("tone.curve=none is colorimetric, so the look is left out.")
        if metadata.gain_table:
            metadata = metadata.noting("tone.curve=none leaves out its ProfileGainTableMap.")
        return metadata

    def _look(self, space: ColorSpace) -> Callable[[Samples], None] | None:
        if self.curve == "none" or (self.contrast, self.saturation, self.points) == (1, 1, "none"):
            return None
        saturate = converter(saturating(self.saturation, space), None, space, 1)
        curve = with_contrast(self._own_curve, self.contrast)
        entries = np.repeat(curve[:, None], 3, axis=1).astype(np.float32)

        def look(pixels: Samples) -> None:
            saturate(pixels.reshape(-1))
            through_curves(pixels.reshape(-1, 3), entries, len(entries), _WHOLE_RANGE)

        return look

    def graph(self, source: GraphSource) -> GraphStep:
        exposure, baseline, curved, local = source.values(self._values)
        graph, pixels, metadata = source.graph, source.samples, source.metadata
        if self.hdr or metadata.gain_table:
            raise ConfigError("a graph gives the plain picture alone. Give --set tone.hdr=false.")
        stops = graph.control("exposure", exposure).reshape(1)
        raised = graph.variable([baseline]) + source.headroom
        if local:
            if graph.live or pixels.shape[2:] != source.shape:
                raise ConfigError(
                    "local tone needs the whole frame. Leave out --tile, or --set tone.local=0."
                )
            pixels, brightening = local_graph(source, local, stops)
            raised = raised + brightening
        gain, white = _scaling(stops, raised, curved)
        light = (pixels * gain).clip(0, 1)
        shown = graph.part(_curved, light.shape, light, white) if curved else srgb_encoded(light)
        if self.curve == "standard":
            shown = self._look_graph(shown, source)
        after = source.step.metadata if source.step else replace(metadata, baseline_exposure=0.0)
        return GraphStep(shown, after)

    def _look_graph(self, pixels: Tensor, source: GraphSource) -> Tensor:
        graph = source.graph
        if graph.offers_looks or self.saturation != 1:
            luma = weighted(channels(pixels), rgb_to_xyz(source.metadata.space)[1].tolist())
            saturation = graph.control("saturation", self.saturation).reshape(1)
            pixels = blend(luma, pixels, saturation).clip(0, 1)
        if graph.offers_looks or self.points != "none":
            pixels = _through_own_curve(pixels, graph.control("curve", self._own_curve))
        if graph.offers_looks or self.contrast != 1:
            contrast = graph.control("contrast", self.contrast).reshape(1)
            pixels = with_contrast(pixels, contrast.clip(*_CONTRASTS))
        return pixels


def _through_own_curve(pixels: Tensor, curve: Tensor) -> Tensor:
    """A CPU is spared the look-ups while the curve is straight."""
    if not pixels.graph.for_cpu:
        return through_curve(pixels, curve)
    is_bent = at_least(abs(curve - curve_through(())).max(0), 1e-4)
    return pixels.graph.choose(is_bent, lambda: through_curve(pixels, curve), lambda: pixels)


def _scaling(exposure: Any, baseline: Any, curved: bool) -> tuple[Any, Any]:
    """The gain before the curve, and the light at its top: numbers or tensors."""
    # The curve reaches display white where the sensor clips, so no highlight is cut off.
    white = 2.0 ** (exposure.clip(0) + baseline)
    return 2.0 ** (exposure.clip(-np.inf, 0) if curved else exposure + baseline), white


def _boost(lost: Samples, tables: list[LocalGains], gains: list[Samples]) -> Samples:
    """Stops, back to the scene's own light as it is exposed for the shadows."""
    for table, own in zip(tables, gains, strict=True):
        lost *= table.in_shadow / own.clip(1e-6)
    return np.asarray(np.log2(lost.clip(1)))


def _curved(light: Tensor, white: Tensor) -> Tensor:
    """As `apply_tone`, on the exposed scale, where shadows don't underflow a float16."""
    ends = (concatenate(_ends(light)) * white).clip(0, _BRIGHTEST)
    share = ends * (ends**0.5) ** 0.5  # to the power of the contrast
    curved = srgb_encoded(share / (share * (1 - SHOULDER * white**-CONTRAST) + SHOULDER))
    encoded, floor = srgb_encoded(light), curved[:, :1]
    low, high = _ends(encoded)
    slope = (curved[:, 1:] - floor) / (high - low).clip(2.0**-14)
    return ((encoded - low) * slope + floor).clip(high=1)


def _ends(pixels: Tensor) -> tuple[Tensor, Tensor]:
    colors = channels(pixels)
    return least(*colors), most(*colors)
