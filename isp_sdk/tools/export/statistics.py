"""The nodes of `api.statistics`, from the same samples."""

from dataclasses import replace

import numpy as np

from isp_sdk.api.statistics import BINS, GRID, patch_starts
from isp_sdk.core.cfa import CFA
from isp_sdk.core.quad_exposures import longest_exposure
from isp_sdk.graph.light import area_weights
from isp_sdk.graph.pictures import cell_colors
from isp_sdk.graph.tensor import Tensor, indices
from isp_sdk.pipeline.graph_step import GraphSource
from isp_sdk.stages.black_level import BlackLevel


def frame_statistics(codes: GraphSource, mosaic: Tensor) -> dict[str, Tensor]:
    """`histogram` and `means`. `mosaic` is what `black_level` has made of the codes."""
    metadata = codes.metadata
    assert metadata.cfa
    cfa = longest_exposure(metadata.cfa, metadata.quad_exposures)
    if metadata.has_quad_exposures:  # an app exposes for the longest, which the merge hides
        unmerged = replace(metadata, quad_exposures=None, defects=None)
        mosaic = BlackLevel.model_validate({}).graph(replace(codes, metadata=unmerged)).samples
    patch = 2 * cfa.shape[0], 2 * cfa.shape[1]
    for axis, side in enumerate(patch):
        starts = patch_starts(mosaic.shape[2 + axis], side, axis)
        mosaic = mosaic.take((starts[:, None] + np.arange(side)).ravel(), 2 + axis)
    patches = cell_colors(mosaic, cfa, patch)
    down, across = (area_weights(*sizes) for sizes in zip(patches.shape[2:], GRID, strict=True))
    means = (down @ (patches @ across.T)).reshape(3, *GRID).transpose(1, 2, 0)
    return {"histogram": _histogram(mosaic, cfa), "means": means}


def _histogram(mosaic: Tensor, cfa: CFA) -> Tensor:
    """Each row is counted apart, as float16 stops at 2,048, and CUDA adds only floats."""
    graph, (height, width), measured = mosaic.graph, mosaic.shape[2:], ~cfa.holes(*cfa.shape)
    colors = np.where(measured, cfa.colours(*cfa.shape).astype(int), 3)  # a fourth row for holes
    firsts = graph.constant(np.tile(BINS * colors, width // cfa.shape[1]).ravel(), np.int32)
    bins = (mosaic * BINS).clip(0, BINS - 1).astype(np.int32).reshape(-1, firsts.shape[0])
    bins = graph.node("Add", [bins, firsts], bins.shape, np.int32).reshape(height, width)
    zeros, ones = (
        graph.node("Expand", [value, indices(*shape)], shape)
        for value, shape in ((0, (height, 4 * BINS)), (1, bins.shape))
    )
    counts = graph.node(
        "ScatterElements", [zeros, bins, ones], zeros.shape, axis=1, reduction="add"
    )
    in_a_row = np.bincount(colors[measured])[:, None] * width / colors.size
    return counts.mean(0).reshape(4, BINS)[:3] * (1 / in_a_row)
