"""Rebuilds the colours that clipped, from those that did not."""

import math
from dataclasses import replace
from typing import ClassVar

import numpy as np
from pydantic import Field

from isp_sdk.core.errors import ConfigError
from isp_sdk.core.frame import Domain
from isp_sdk.core.geometry import Rect
from isp_sdk.core.metadata import Metadata
from isp_sdk.filters.demosaicing.linear import block_shape
from isp_sdk.filters.flaws.highlights import HALO, TRUSTED, Method, rebuild_mosaic, rebuild_pixels
from isp_sdk.graph.highlights import rebuilt_mosaic, rebuilt_pixels
from isp_sdk.graph.operators import log
from isp_sdk.graph.tensor import Tensor
from isp_sdk.pipeline.graph_step import GraphSource, GraphStep
from isp_sdk.pipeline.stage import Samples, Source, Stage, Step
from isp_sdk.stages.lens_shading import gain_grid, site_gains
from isp_sdk.stages.white_balance import by_site


class Highlights(Stage):
    """Recovers what clipped in only some colours. It follows `white_balance` with `clip: false`."""

    domains: ClassVar = {Domain.MOSAIC: Domain.MOSAIC, Domain.CAMERA_RGB: Domain.CAMERA_RGB}
    keeps_statistics: ClassVar = True

    headroom: float = Field(
        1,
        ge=0,
        le=4,
        description="Stops above white that the standard tone curve makes room for, "
        "as far as the white balance left any.",
    )
    method: Method = Field(
        default="clipped",
        description="clipped changes only samples that clipped. The others show no ring in a "
        "lamp's glow, and go together: green on the mosaic, and roll_off after demosaicing, which "
        "fades all colours to white as they clip.",
    )

    def for_dng(self) -> Stage:
        """Blown samples must stay at the white level, and all others as they were measured."""
        return self.model_copy(update={"headroom": 0, "method": "clipped"})

    def prepare(self, source: Source) -> Step:
        metadata, cfa = source.metadata, source.metadata.cfa
        stops = self._stops(metadata)

        def apply(samples: Samples, region: Rect) -> Samples:
            out = np.ascontiguousarray(samples)
            rebuild_clipped(out, region, metadata, self.method)
            return np.multiply(out, 2**-stops, out=out)

        return Step(
            replace(
                metadata,
                baseline_exposure=metadata.baseline_exposure + stops,
                linear_limit=1.0,
                scale=metadata.scale * 2**-stops,
            ),
            apply,
            applied={"headroom": stops},
            halo=HALO if cfa else 0,
            alignment=math.lcm(*block_shape(cfa)) if cfa else 1,
            in_strips=True,
        )

    def graph(self, source: GraphSource) -> GraphStep:
        samples, metadata, cfa = source.samples, source.metadata, source.metadata.cfa
        graph = source.graph
        if cfa and not metadata.is_as_captured:
            raise ConfigError("its graph is for the sensor's own mosaic. Put it earlier.")
        gains = source.gains if isinstance(source.gains, Tensor) else graph.constant(source.gains)
        scale = 2.0**-source.headroom * metadata.scale * metadata.linear_limit
        limits = unshaded = (gains * scale).reshape(1, 3, 1, 1)
        side = math.lcm(*block_shape(cfa)) if cfa else 1
        if shading := gain_grid(source):
            middles = (np.arange(0, size, side) + (side - 1) / 2 for size in samples.shape[2:])
            lines = map(metadata.placement.captured, middles, (0, 1))
            # From a tensor, the weights are nodes, and take no room in the file.
            shading = shading._replace(origin=graph.constant([0, 0]) + source.origin)
            limits = shading.at(graph, *lines).clip(1) * unshaded
        if cfa:
            own = by_site(unshaded, cfa, samples)
            if shading:
                own = own * site_gains(source, metadata.shading, cfa).clip(1)
            samples = rebuilt_mosaic(samples, cfa, own, limits, self.method)
        else:
            samples = rebuilt_pixels(samples, limits, self.method)
        if not self.headroom:
            return GraphStep(samples)
        room = gains.max(0).clip(high=2.0**self.headroom)
        moved = log(room) * (1 / math.log(2)) - self._stops(metadata)
        return GraphStep(samples * (1 / room), headroom=source.headroom + moved)

    def _stops(self, metadata: Metadata) -> float:
        """The samples go down by as much as BaselineExposure goes up, and tone's white with it."""
        return min(self.headroom, math.log2(max(metadata.gains)))


def rebuild_clipped(samples: Samples, region: Rect, metadata: Metadata, method: Method) -> None:
    """In place, on a contiguous mosaic or camera RGB. Each gain has raised the clipping level."""
    # `lens_shading` never lowers a blown sample, so these are the least that the gains can be.
    unshaded = np.multiply(metadata.gains, metadata.scale, dtype=np.float32)
    linear = np.float32(metadata.linear_limit)
    if not samples.max() > TRUSTED * linear * unshaded.min():
        return
    lines = (np.arange(region[axis], region[axis + 2]) for axis in (0, 1))
    gains = metadata.color_gains(*map(metadata.placement.captured, lines, (0, 1)))
    if metadata.shading:
        limits = np.maximum(gains, unshaded) * linear
    else:
        limits = np.broadcast_to(unshaded * linear, gains.shape)
    if metadata.cfa is None:
        rebuild_pixels(samples.reshape(-1, 3), np.array(limits, order="C").reshape(-1, 3), method)
        return
    cfa = metadata.cfa.shifted(region.top, region.left)
    own = np.maximum(metadata.sample_gains(region), unshaded[cfa.colours(*region.shape)])
    rebuild_mosaic(samples, cfa, own * linear, limits, method)
