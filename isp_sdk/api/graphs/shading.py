"""The graph of `lens_shading`. Gain maps stay small grids, and are spread by matrix products."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from isp_sdk.api.graphs.colour import gains_control
from isp_sdk.core.cfa import CFA
from isp_sdk.core.corrections import GainMap, Opcode
from isp_sdk.core.errors import ConfigError
from isp_sdk.core.shading import combined_shading
from isp_sdk.graph.operators import at_least, log
from isp_sdk.graph.pictures import phases, tents
from isp_sdk.graph.tensor import Array, Tensor
from isp_sdk.pipeline.graph_step import GraphSource, GraphStep
from isp_sdk.stages import LensShading

_BLOWN = 0.9999


def lens_shading(stage: LensShading, source: GraphSource) -> GraphStep:
    step, metadata, samples = stage.prepare(source.frameless()), source.metadata, source.samples
    if not step.apply:
        return GraphStep(samples, step.metadata)
    if not (metadata.cfa and metadata.is_as_captured):
        raise ConfigError("its graph is for the mosaic. Put it before demosaicing or binning.")
    opcodes = step.metadata.shading
    period = math.lcm(*metadata.cfa.shape, *(n for o in opcodes for n in _map(o).area.pitch))
    shaded = samples
    # A profile has up to two kinds: a map for each site's imbalance, and one for the lens.
    for by_colour in sorted({opcode.after_demosaic for opcode in opcodes}):
        kind = tuple(opcode for opcode in opcodes if opcode.after_demosaic == by_colour)
        shaded = shaded * _mosaic_gains(kind, metadata.cfa, period, source)
    # A gain under 1 must not pull a blown sample back into range, where it would tint.
    shaded = shaded + at_least(samples, _BLOWN) * (1 - shaded).clip(0)
    return GraphStep(shaded, step.metadata, alignment=period)


def colour_shading(source: GraphSource, rows: Array, columns: Array) -> Tensor:
    """1 × 3 × rows × columns: the gain that each colour has had, at these lines of the mosaic."""
    opcodes, cfa = source.metadata.shading, source.metadata.cfa

    def field(chosen: tuple[Opcode, ...]) -> GainMap:
        combined = combined_shading(chosen, cfa)
        assert combined
        return combined

    grid = _for_the_light(source, opcodes, lambda chosen: field(chosen).grid.transpose(2, 0, 1))
    down, across = (
        _interpolation(field(opcodes), axis, lines, source)
        for axis, lines in enumerate((rows, columns))
    )
    return _spread(down, grid, across, source).reshape(1, 3, len(rows), len(columns))


def _map(opcode: Opcode) -> GainMap:
    assert isinstance(opcode.correction, GainMap)  # a profile gives no other kind
    return opcode.correction


def _mosaic_gains(kind: tuple[Opcode, ...], cfa: CFA, period: int, source: GraphSource) -> Tensor:
    """Each site of the period has a grid of its own, and each line reads those of its phase."""
    weights = []
    for axis, length in enumerate(source.samples.shape[2:]):
        nodes = _interpolation(_map(kind[0]), axis, np.arange(length), source)
        by_phase = nodes.reshape(length, 1, -1) * phases(length, period)[..., None]
        weights.append(by_phase.reshape(length, -1))
    grids = _for_the_light(source, kind, lambda chosen: _site_grids(chosen, cfa, period))
    return _spread(weights[0], grids, weights[1], source)


def _site_grids(opcodes: Sequence[Opcode], cfa: CFA, period: int) -> Array:
    """(period × the grid's rows, period × its columns)"""
    rows, columns, _ = _map(opcodes[0]).grid.shape
    grids, colours = np.ones((period, rows, period, columns)), cfa.colours(period, period)
    for opcode in opcodes:
        gains = _map(opcode)
        (top, left), (down, across) = gains.area.rect[:2], gains.area.pitch
        for y in range(top, period, down):
            for x in range(left, period, across):
                grids[y, :, x] *= gains.grid[..., colours[y, x] if opcode.after_demosaic else 0]
    return grids.reshape(period * rows, -1)


def _interpolation(gains: GainMap, axis: int, lines: Array, source: GraphSource) -> Any:
    """(lines, the grid's nodes)"""
    fractions = (source.origin[axis : axis + 1] + (lines + 0.5)) / gains.frame_shape[axis]
    return tents((fractions - gains.origin[axis]) / gains.spacing[axis], gains.grid.shape[axis])


def _spread(down: Any, grid: Any, across: Any, source: GraphSource) -> Tensor:
    """Left as a node even where all is known, so that the file holds no full-size constant."""
    lines = grid @ across.transpose(1, 0)
    shape = (*lines.shape[:-2], down.shape[0], lines.shape[-1])
    return source.graph.node("MatMul", [down, lines], shape)


def _for_the_light(
    source: GraphSource,
    opcodes: tuple[Opcode, ...],
    grid_of: Callable[[tuple[Opcode, ...]], Array],
) -> Any:
    """Where a profile has shading for several lights, the `gains` control blends it."""
    choices = source.metadata.shading_by_light
    if choices is None or not any(opcode.after_demosaic for opcode in opcodes):
        return grid_of(opcodes)
    lights = [(math.exp(coolness), 1.0, 1.0) for coolness in choices.coolnesses]
    grids = np.array([grid_of(choices.chosen(opcodes, gains)) for gains in lights])
    gains, places = gains_control(source), np.array(choices.coolnesses)
    onward = ((log(gains[:1] / gains[2:]) - places[:-1]) / np.diff(places).clip(1e-6)).clip(0, 1)
    changes = np.diff(grids, axis=0).reshape(len(grids) - 1, -1)
    return (onward.reshape(1, -1) @ changes).reshape(*grids.shape[1:]) + grids[0]
