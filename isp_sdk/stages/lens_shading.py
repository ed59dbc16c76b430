"""Evens out the light that a lens loses towards the corners."""

import math
from collections.abc import Callable
from dataclasses import astuple, replace
from functools import reduce
from operator import mul
from typing import ClassVar

import numpy as np

from isp_sdk.core.cfa import CFA
from isp_sdk.core.corrections import GainMap, Opcode, Shading
from isp_sdk.core.errors import ConfigError
from isp_sdk.core.frame import Domain
from isp_sdk.core.geometry import Rect
from isp_sdk.core.shading import combined_shading
from isp_sdk.graph.network import GainGrid
from isp_sdk.graph.operators import at_least, log
from isp_sdk.graph.pictures import as_tensor, phases, spread, tents
from isp_sdk.graph.tensor import Array, Tensor, Value
from isp_sdk.pipeline.graph_step import GraphSource, GraphStep
from isp_sdk.pipeline.stage import Samples, Source, Stage, Step
from isp_sdk.stages.white_balance import usual_gains

_BLOWN = 0.9999
_ROWS = 256  # at a time, since working out the gains takes several arrays as large as the samples


class LensShading(Stage):
    """Applies the capture's gain maps, whether it lists them before or after demosaicing."""

    domains: ClassVar = {Domain.MOSAIC: Domain.MOSAIC, Domain.CAMERA_RGB: Domain.CAMERA_RGB}
    keeps_statistics: ClassVar = True
    graph_on_cuda: ClassVar = True

    def _values(self, source: Source) -> tuple[Opcode, ...]:
        return tuple(opcode for opcode in source.metadata.opcodes if opcode.correction)

    def prepare(self, source: Source) -> Step:
        metadata, opcodes = source.metadata, self._values(source)
        if not opcodes:
            return Step(metadata)
        maps = tuple(opcode for opcode in opcodes if isinstance(opcode.correction, Shading))
        after = replace(
            metadata,
            opcodes=tuple(opcode for opcode in metadata.opcodes if not opcode.correction),
            shading=metadata.shading + maps,
        )
        if not metadata.placement.exact:
            after = after.noting("its shading is only roughly placed. Put lens_shading earlier.")
        if not metadata.is_as_captured and maps != opcodes:
            after = after.noting(
                "its curves need the sensor's own samples. Put lens_shading earlier."
            )
        alone = replace(metadata, shading=maps, gains=(1.0, 1.0, 1.0), scale=1.0)

        def shade(samples: Samples, region: Rect) -> None:
            blown = samples >= _BLOWN
            if metadata.is_as_captured:
                for opcode in opcodes:
                    opcode.apply(samples, region, metadata.cfa)
            else:
                samples *= alone.sample_gains(region)
            # A gain under 1 must not pull a blown sample back into range, where it would tint.
            np.maximum(samples, 1, out=samples, where=blown)

        def apply(samples: Samples, region: Rect) -> Samples:
            for top in range(region.top, region.bottom, _ROWS):
                part = region._replace(top=top, bottom=min(top + _ROWS, region.bottom))
                shade(samples[part.slices(region)], part)
            return samples

        return Step(after, apply, {"opcodes": [opcode.name for opcode in opcodes]}, values=opcodes)

    def graph(self, source: GraphSource) -> GraphStep:
        """Gain maps stay small grids, and are spread by matrix products."""
        opcodes, cfa, samples = source.values(self._values), source.metadata.cfa, source.samples
        if not opcodes:
            return GraphStep(samples)
        if not (cfa and source.metadata.is_as_captured):
            raise ConfigError("its graph is for the mosaic. Put it before demosaicing or binning.")
        shaded = samples * site_gains(source, opcodes, cfa)
        return GraphStep(
            shaded + at_least(samples, _BLOWN) * (1 - shaded).clip(0),
            alignment=_period(opcodes, cfa),
        )


def site_gains(source: GraphSource, opcodes: tuple[Opcode, ...], cfa: CFA) -> Tensor:
    """H × W. A profile has up to two kinds of map: for each site's imbalance, and for the lens."""
    kinds = (tuple(o for o in opcodes if o.after_demosaic == by_color) for by_color in (0, 1))
    period = _period(opcodes, cfa)
    return reduce(mul, (_mosaic_gains(kind, cfa, period, source) for kind in kinds if kind))


def _period(opcodes: tuple[Opcode, ...], cfa: CFA) -> int:
    return math.lcm(*cfa.shape, *(n for opcode in opcodes for n in _map(opcode).area.pitch))


def gain_grid(source: GraphSource) -> GainGrid | None:
    """Each colour's shading so far."""
    opcodes, cfa = source.metadata.shading, source.metadata.captured_cfa or source.metadata.cfa
    if not (field := combined_shading(opcodes, cfa)):
        return None

    def grid_of(chosen: tuple[Opcode, ...]) -> Array:
        return (combined_shading(chosen, cfa) or field).grid.transpose(2, 0, 1)

    binning = max(round(source.metadata.placement.scale[0]), 1)
    shape = Rect(0, 0, *field.frame_shape).reduced(binning).shape
    return GainGrid(_for_the_light(source, opcodes, grid_of), shape, source.origin * (1 / binning))


def _for_the_light(
    source: GraphSource,
    opcodes: tuple[Opcode, ...],
    grid_of: Callable[[tuple[Opcode, ...]], Array],
) -> Value:
    """Where a profile has shading for several lights, an export's `gains` control blends it."""
    choices = source.metadata.shading_by_light
    if source.graph.live or not (choices and any(opcode.after_demosaic for opcode in opcodes)):
        return source.graph.variable(grid_of(opcodes))
    lights = [(math.exp(coolness), 1.0, 1.0) for coolness in choices.coolnesses]
    grids = np.array([grid_of(choices.chosen(opcodes, gains)) for gains in lights])
    gains = source.graph.control("gains", usual_gains(source.metadata))
    places = np.array(choices.coolnesses)
    onward = ((log(gains[:1] / gains[2:]) - places[:-1]) / np.diff(places).clip(1e-6)).clip(0, 1)
    changes = np.diff(grids, axis=0).reshape(len(grids) - 1, -1)
    blended: Tensor = (onward.reshape(1, -1) @ changes).reshape(*grids.shape[1:]) + grids[0]
    return blended


def _map(opcode: Opcode) -> GainMap:
    """A profile's are all of this kind, and a DNG's need not be."""
    gains = opcode.correction
    if not isinstance(gains, GainMap):
        raise ConfigError(f"its graph has no {opcode.name}.")
    (rect, planes, pitch), count = astuple(gains.area), 3 if opcode.after_demosaic else 1
    covers = np.less(rect[:2], pitch).all() and np.greater_equal(rect[2:], gains.frame_shape).all()
    if not (covers and planes[:count] == range(count) and gains.grid.shape[2] >= count):
        raise ConfigError("its graph is for gain maps that cover the frame.")
    return gains


def _mosaic_gains(kind: tuple[Opcode, ...], cfa: CFA, period: int, source: GraphSource) -> Tensor:
    """Each site of the period has a grid of its own, and each line reads those of its phase."""
    gains, weights = _map(kind[0]), []
    if len({(each.grid.shape, each.origin, each.spacing) for each in map(_map, kind)}) > 1:
        raise ConfigError("its graph is for gain maps on one grid.")
    for axis, length in enumerate(source.samples.shape[2:]):
        lines = source.origin[axis : axis + 1] + (np.arange(length) + 0.5)
        places = (lines / gains.frame_shape[axis] - gains.origin[axis]) / gains.spacing[axis]
        nodes = tents(as_tensor(source.graph, places), gains.grid.shape[axis])
        own = source.graph.constant(phases(length, period)[..., None], np.int8).astype(np.float32)
        weights.append((nodes.reshape(length, 1, -1) * own).reshape(length, -1))
    grids = _for_the_light(source, kind, lambda chosen: _site_grids(chosen, cfa, period))
    return spread(source.graph, weights[0], grids, weights[1])


def _site_grids(opcodes: tuple[Opcode, ...], cfa: CFA, period: int) -> Array:
    """(period × the grid's rows, period × its columns)"""
    rows, columns, _ = _map(opcodes[0]).grid.shape
    grids, colors = np.ones((period, rows, period, columns)), cfa.colours(period, period)
    for opcode in opcodes:
        gains = _map(opcode)
        (top, left), (down, across) = gains.area.rect[:2], gains.area.pitch
        for y in range(top, period, down):
            for x in range(left, period, across):
                grids[y, :, x] *= gains.grid[..., colors[y, x] if opcode.after_demosaic else 0]
    return grids.reshape(period * rows, -1)
