"""Lays one source's word over a frame's metadata, wherever no higher source has spoken."""

from dataclasses import replace
from typing import Any

import numpy as np

from isp_sdk.core.layers import Layer, Origin
from isp_sdk.core.metadata import Metadata
from isp_sdk.sensor.recognise.cells import spread_over_cells


def with_layer(metadata: Metadata, origin: Origin, layer: Layer) -> Metadata:
    """Records the layer, and changes the pattern and the levels where it decides them."""
    before, layers = metadata.layers, metadata.layers.adding(origin, layer)
    metadata = replace(metadata, layers=layers)
    if layer.quad_exposures and layers.origin("quad_exposures") == origin:
        metadata = replace(metadata, quad_exposures=layer.quad_exposures)
    levels, curve = metadata.levels, layer.companding
    if levels and curve and curve != levels.companding and layers.origin("companding") == origin:
        levels = levels.with_companding(curve, before.is_given("black"), before.is_given("white"))
        metadata = replace(metadata, levels=levels)
    if layer.cfa and metadata.cfa and layers.origin("cfa") == origin:
        marked = layer.cfa if layer.cfa.events else metadata.cfa
        cfa = layer.cfa.with_holes(marked.holes(*marked.shape))
        metadata = replace(spread_over_cells(metadata, cfa), cfa=cfa)
    changes: dict[str, Any] = {}
    if layer.black is not None and layers.origin("black") == origin:
        black = np.atleast_3d(np.asarray(layer.black, np.float64))
        changes |= {"black": black, "row_deltas": None, "column_deltas": None}
    if layer.white is not None and layers.origin("white") == origin:
        changes["white"] = np.full(1, float(layer.white))
    if metadata.levels and changes:
        return replace(metadata, levels=replace(metadata.levels, **changes))
    return metadata
