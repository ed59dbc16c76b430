"""From stored codes to linear light."""

import math
from dataclasses import replace
from itertools import pairwise, takewhile
from typing import Any, ClassVar, Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from isp_sdk.color.transfer import srgb_decode
from isp_sdk.core.buffers.layout_checks import sampled_rows
from isp_sdk.core.companding import Companding
from isp_sdk.core.corrections import Opcode, Shading
from isp_sdk.core.errors import ConfigError, InputError
from isp_sdk.core.fixed_pattern import FixedPattern
from isp_sdk.core.frame import Domain, Frame
from isp_sdk.core.geometry import Rect
from isp_sdk.core.layers import Layer
from isp_sdk.core.levels import Levels
from isp_sdk.core.metadata import Metadata
from isp_sdk.filters.flaws import defects
from isp_sdk.filters.levels import normaliser
from isp_sdk.graph.defects import repaired
from isp_sdk.graph.operators import at_least
from isp_sdk.graph.pictures import repeated, srgb_decoded
from isp_sdk.graph.tensor import SMALLEST_HALF, Tensor, Value
from isp_sdk.pipeline.graph_step import GraphSource, GraphStep
from isp_sdk.pipeline.stage import Samples, Source, Stage, Step
from isp_sdk.stages.quad_exposures import QuadMerge


class BlackLevel(Stage):
    """Puts black at 0 and white at 1, applies curves, repairs bad pixels, merges quad exposures."""

    domains: ClassVar = {Domain.RAW_MOSAIC: Domain.MOSAIC, Domain.RAW_RGB: Domain.CAMERA_RGB}
    graph_on_cuda: ClassVar = True

    black: Literal["auto"] | float = Field("auto", description="In codes; auto is the capture's.")
    white: Literal["auto"] | float = Field("auto", description="In codes; auto is the capture's.")
    encoding: Literal["auto", "linear", "srgb"] = Field(
        "auto", description="Whether the codes are gamma-encoded; auto goes by the file's format."
    )

    def capture_layer(self) -> Layer:
        return Layer(
            black=None if self.black == "auto" else self.black,
            white=None if self.white == "auto" else self.white,
        )

    def inspect(self, frame: Frame) -> Metadata:
        levels = frame.metadata.levels
        if levels and levels.companding:
            levels.companding.check_codes(sampled_rows(frame.samples))
            if frame.metadata.layers.origin("white") != "samples":
                levels.companding.check_white(float(levels.white.max()))
        return frame.metadata

    def _values(self, source: Source) -> tuple[Levels, bool]:
        """The levels, and whether the codes are gamma-encoded."""
        metadata = source.metadata
        if metadata.levels is None:
            raise InputError("the raw codes have no levels. Make the frame with Frame.from_array.")
        encoded = metadata.gamma_encoded if self.encoding == "auto" else self.encoding == "srgb"
        return metadata.levels, encoded

    def prepare(self, source: Source) -> Step:
        if not source.metadata.has_quad_exposures:
            return self._scaling(source, None)
        quads = QuadMerge.as_stated(source.metadata, self._values(source)[0])
        return quads.refined(source).step(self._scaling(source, quads))

    def _scaling(self, source: Source, quads: QuadMerge | None) -> Step:
        """Puts each pixel on its own scale."""
        metadata = source.metadata
        levels, encoded = values = self._values(source)
        curves = list(takewhile(_precedes_shading, (o for o in metadata.opcodes if o.correction)))
        normalise = normaliser(levels)

        def apply(codes: NDArray[Any], region: Rect) -> Samples:
            samples = normalise(codes, region)
            if encoded:
                srgb_decode(samples, out=samples)
            if metadata.defects is not None and quads:
                quads.repair(samples, metadata.defects[region.slices()], region)
            elif metadata.defects is not None:
                cfa = metadata.cfa and metadata.cfa.shifted(region.top, region.left)
                defects.repair(samples, metadata.defects[region.slices()], cfa)
            for opcode in curves:
                opcode.apply(samples, region, metadata.cfa)
            return samples

        remaining = tuple(opcode for opcode in metadata.opcodes if opcode not in curves)
        return Step(
            replace(
                _with_range(metadata, levels),
                levels=None,
                gamma_encoded=False,
                rendered=encoded,
                defects=None,
                opcodes=remaining,
            ),
            apply,
            applied={"black": float(np.mean(levels.black)), "white": float(np.mean(levels.white))},
            halo=0 if metadata.defects is None else defects.REACH * (2 if quads else 1),
            values=values,
        )

    def graph(self, source: GraphSource) -> GraphStep:
        (levels, encoded), metadata = source.values(self._values), source.metadata
        assert metadata.cfa
        if source.graph.live and not _is_plain(levels, metadata):
            raise ConfigError("this capture's levels need more than its graph has.")
        # Linear values would overflow half precision, so a curve gives shares of the span at once.
        unit, samples = 1.0, source.samples
        if levels.companding:
            unit = float(1 / levels.span[0])
            samples = _expanded(samples, levels.companding, unit)
        tile = levels.black[..., 0] * unit
        black = source.graph.variable(tile if np.ptp(tile) else tile[:1, :1])
        black = repeated(black, samples) if np.ptp(tile) else black
        if levels.fixed_pattern:
            unclipped = 1 - at_least(samples, float(levels.white[0] * unit))
            samples = samples - unclipped * _pattern_in(source, levels.fixed_pattern) * unit
        samples, scale = samples - black, 1 / (levels.span[:1] * unit)
        if scale < SMALLEST_HALF:  # in float16 that is coarse, and the top codes are infinite
            samples = (samples * 2.0**-8).clip(high=2 * float(levels.white[0]) * 2.0**-8)
            scale = scale * 2**8
        samples = samples * source.graph.variable(scale)
        if encoded:
            samples = srgb_decoded(samples)
        if metadata.has_quad_exposures:
            quads = QuadMerge.as_stated(metadata, levels)
            step = quads.step(self._scaling(source.frameless(), quads))
            return GraphStep(
                quads.graph(source, samples),
                step.metadata,
                halo=step.halo,
                alignment=math.lcm(*tile.shape, *metadata.cfa.shape),
            )
        if metadata.defects is not None:
            samples = repaired(samples, source.origin, metadata.defects, metadata.cfa)
        return GraphStep(samples, alignment=math.lcm(*tile.shape, *metadata.cfa.shape))


def _is_plain(levels: Levels, metadata: Metadata) -> bool:
    """Whether a tile of black levels and a white level say it all."""
    tables = levels.table, levels.row_deltas, levels.column_deltas, levels.fixed_pattern
    curves = (_precedes_shading(opcode) for opcode in metadata.opcodes if opcode.correction)
    return all(each is None for each in tables) and not (metadata.has_quad_exposures or any(curves))


def _with_range(metadata: Metadata, levels: Levels) -> Metadata:
    """With how far the samples reach above an ordinary exposure, and what limits their shadows."""
    span, noise = float(levels.span.min()), metadata.noise
    if noise and any(noise) and levels.companding:
        noise = noise[0] + levels.companding.shot_noise / span, noise[1]
    read = (metadata.layers.pipeline.noise or noise or (0, 0))[1]
    return replace(
        metadata,
        noise=noise,
        noise_floor=max(read, 1 / span if span > 1 else 0),
        hdr_stops=max(metadata.hdr_stops, levels.hdr_stops),
    )


def _expanded(codes: Tensor, curve: Companding, unit: float) -> Tensor:
    knees = zip(curve.codes, np.multiply(curve.linear, unit).tolist(), strict=True)
    first, *others = (
        ((codes - low) * (1 / (high - low))).clip(0, 1) * (end - start)
        for (low, start), (high, end) in pairwise(knees)
    )
    linear: Tensor = sum(others, first + curve.linear[0] * unit)
    return linear


def _pattern_in(source: GraphSource, pattern: FixedPattern) -> Value:
    """In codes, for the tile."""
    graph, (height, width) = source.graph, source.samples.shape[2:]
    maps: Value = pattern.maps * np.float32(pattern.scale)
    if isinstance(source.origin, Tensor):
        for axis, length in enumerate((height, width)):
            lines = (source.origin[axis : axis + 1] + np.arange(length)).astype(np.int64)
            shape = len(pattern.maps), height, width if axis else maps.shape[2]
            maps = graph.node("Gather", [maps, lines], shape, axis=axis + 1)
    if not pattern.grows:
        return maps
    short, long = pattern.seconds
    share = (graph.control("exposure_time", short) - short) * (1 / (long - short))
    return maps[:1] + share * (maps[1:] - maps[:1])


def _precedes_shading(opcode: Opcode) -> bool:
    """Opcodes keep their order, so those after the first gain map wait for `lens_shading`."""
    return not isinstance(opcode.correction, Shading)
