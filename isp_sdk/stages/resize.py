"""Gives the picture another size."""

import re
from dataclasses import replace
from typing import Annotated, ClassVar, Literal

import numpy as np
from pydantic import Field, field_validator

from isp_sdk.color.transfer import srgb_decode, srgb_encode
from isp_sdk.core.errors import ConfigError
from isp_sdk.core.frame import Domain, Samples
from isp_sdk.core.framing import Shape
from isp_sdk.core.geometry import MAX_SIDE, Rect, check_size
from isp_sdk.filters.geometry.resizing import Resizer, Taps
from isp_sdk.graph.pictures import srgb_decoded, srgb_encoded
from isp_sdk.graph.tensor import Tensor
from isp_sdk.pipeline.graph_step import GraphSource, GraphStep
from isp_sdk.pipeline.stage import Source, Stage, Step

Side = Annotated[int, Field(ge=1, le=MAX_SIDE)]


class Resize(Stage):
    """Fits the cropped picture inside a size, keeping its shape. It filters linear light."""

    domains: ClassVar = {d: d for d in (Domain.CAMERA_RGB, Domain.LINEAR_RGB, Domain.DISPLAY)}
    keeps_statistics: ClassVar = True
    controls: ClassVar = {"size", "fill"}

    size: Literal["none"] | Side | tuple[Side, Side] = Field(
        "none", description="WxH of the upright picture, or one number for its longer side."
    )
    fill: bool = Field(
        False, description="Gives exactly WxH, from the largest middle part that has that shape."
    )

    @field_validator("size", mode="before")
    @classmethod
    def _size_as_text(cls, value: object) -> object:
        sides = re.fullmatch(r"\s*(\d+)\s*[xX×,]\s*(\d+)\s*", str(value))
        return sides.groups() if sides else value

    def for_dng(self) -> None:
        if self.size != "none":
            raise ConfigError(
                "A DNG keeps the sensor's pixels. Leave resize.size out, or write TIFF."
            )

    def _values(self, source: Source) -> tuple[Rect, Shape] | None:
        """The stored pixels that it takes, and the result's stored shape."""
        if self.size == "none":
            return None
        framing = source.metadata.framing(source.shape)
        room = self.size[::-1] if isinstance(self.size, tuple) else (self.size, self.size)
        scales = np.divide(room, framing.shape)
        if self.fill and isinstance(self.size, tuple):
            spare = np.multiply(framing.turned(framing.crop.shape), 1 - scales / scales.max())
            down, across = framing.turned(tuple((spare // 2).astype(int).tolist()))
            top, left, bottom, right = framing.crop
            middle = Rect(top + down, left + across, bottom - down, right - across)
            return middle, framing.turned(room)
        scale = float(scales.min())
        height, width = (max(round(side * scale), 1) for side in framing.shape)
        return framing.crop, framing.turned((height, width))

    def prepare(self, source: Source) -> Step:
        if (values := self._values(source)) is None:
            return Step(source.metadata)
        crop, shape = values
        source = replace(source, metadata=replace(source.metadata, crop=crop))
        size = source.metadata.framing(source.shape).turned(shape)[::-1]
        return replace(resizing_step(source, shape), applied={"size": size}, values=values)

    def graph(self, source: GraphSource) -> GraphStep:
        if (values := source.values(self._values)) is None:
            return GraphStep(source.samples)
        (crop, shape), is_encoded = values, source.domain is Domain.DISPLAY
        pixels = source.samples[:, :, *crop.slices()]
        light, resizer = srgb_decoded(pixels) if is_encoded else pixels, Resizer(crop.shape, shape)
        for taps in (resizer.down, resizer.across):
            light = _resized_rows(light, taps).transpose(0, 1, 3, 2)
        return GraphStep(srgb_encoded(light.clip(0, 1)) if is_encoded else light, whole_frame=True)


def _resized_rows(pixels: Tensor, taps: Taps) -> Tensor:
    """Whole rows are gathered, which is quick, and the file holds no weight that is 0."""
    near = pixels.take(taps.sources, 2)
    return (taps.weights[:, None] @ near).reshape(1, 3, len(taps.sources), -1)


def resizing_step(source: Source, shape: Shape) -> Step:
    """From the input's crop to square pixels of this stored shape."""
    check_size(*shape)
    metadata, crop = source.metadata, source.metadata.framing(source.shape).crop
    resizer = Resizer(crop.shape, shape)

    def resample(samples: Samples, region: Rect, wanted: Rect) -> Samples:
        region = region.moved(-crop.top, -crop.left)
        if source.domain is not Domain.DISPLAY:
            return resizer.resample(samples, region, wanted)
        return srgb_encode(resizer.resample(srgb_decode(samples), region, wanted).clip(0, 1))

    placement = metadata.placement.within(crop, shape)
    return Step(
        replace(metadata, crop=None, pixel_aspect=1.0, placement=placement),
        resample=resample,
        shape=shape,
        input_region=lambda wanted: resizer.input_region(wanted).moved(crop.top, crop.left),
    )
