"""The graphs of the stages that change a picture's size."""

import math
from dataclasses import replace

import numpy as np

from isp_sdk.core.cfa import CFA
from isp_sdk.core.frame import Domain
from isp_sdk.core.geometry import Rect
from isp_sdk.filters.binning import binning_filter, sharp_filter
from isp_sdk.filters.resizing import _Taps
from isp_sdk.filters.wiener import MAX_REACH
from isp_sdk.graph.operators import at_least, to_pixels
from isp_sdk.graph.pictures import block_kernel, filtered_blocks, srgb_decoded, srgb_encoded
from isp_sdk.graph.tensor import Array, Tensor
from isp_sdk.pipeline.graph_step import GraphSource, GraphStep
from isp_sdk.stages import Binning, Resize
from isp_sdk.stages.binning import _GREY, _LEAST_FOOT, _LEAST_VARIANCE

# The sharp filter is made for a noise variance that is a power of 4. These span any real sensor.
_VARIANCE_POWERS = np.arange(round(math.log(_LEAST_VARIANCE, 4)), -2)


def binning(stage: Binning, source: GraphSource) -> GraphStep:
    step, cfa = stage.prepare(source.frameless()), source.metadata.cfa
    assert cfa
    side = step.alignment
    if stage.method == "sharp":
        blocks = _sharp_blocks(source, cfa, side)
    else:
        blocks = filtered_blocks(source.samples, cfa, block_kernel(binning_filter(cfa, side)), side)
    height, width = Rect(0, 0, *source.samples.shape[2:]).reduced(2).shape
    pixels = to_pixels(blocks, side // 2)[:, :, :height, :width]
    return GraphStep(pixels, step.metadata, max(step.halo, MAX_REACH), side)


def _sharp_blocks(source: GraphSource, cfa: CFA, side: int) -> Tensor:
    """An accelerator's filters are constants, so each noise's is run, and one result is kept."""
    metadata = source.metadata
    raised = np.array(replace(metadata, noise=(1.0, 1.0)).average_noise)
    gain = (source.gains.reshape(1, 3) @ np.full((3, 1), 1 / 3)).reshape(1)
    noise = source.graph.control("noise", metadata.noise or (0, 0)) * raised * gain
    shot, read = noise[:1], noise[1:]
    foot = _LEAST_FOOT + 3 * shot + 6 * read
    variance = (shot * _GREY + read**2) / (4 * (_GREY + foot))
    passed = at_least(variance / 4.0 ** (_VARIANCE_POWERS[:-1] + 0.5), 1).reshape(1, -1)
    count = len(_VARIANCE_POWERS)
    chosen = passed @ np.diff(np.eye(count), axis=0) + np.eye(count)[0]

    banks = (sharp_filter(cfa, side, not metadata.rendered, 4.0**n) for n in _VARIANCE_POWERS)
    kernel = np.concatenate([block_kernel(bank) for bank in banks])
    each = filtered_blocks((source.samples + foot).clip(0) ** 0.5, cfa, kernel, side, cfa.shape)
    weighted = each.reshape(count, -1, *each.shape[2:]) * (chosen * count).reshape(-1, 1, 1, 1)
    roots: Tensor = weighted.mean(0)
    return roots.clip(0) ** 2 - foot


def cut(source: GraphSource) -> GraphStep:
    """Cuts the crop that is pending."""
    if (crop := source.metadata.crop) is None:
        return GraphStep(source.samples)
    rows, columns = crop.slices()
    return GraphStep(source.samples[:, :, rows, columns], source.metadata.cut(), whole_frame=True)


def resize(stage: Resize, source: GraphSource) -> GraphStep:
    step = stage.prepare(source.frameless())
    if step.shape is None:
        return GraphStep(source.samples, step.metadata)
    pixels, is_encoded = cut(source).samples, source.domain is Domain.DISPLAY
    down, across = map(_resizing_matrix, pixels.shape[2:], step.shape)
    light = down @ ((srgb_decoded(pixels) if is_encoded else pixels) @ across.T)
    resized = srgb_encoded(light.clip(0, 1)) if is_encoded else light
    return GraphStep(resized, step.metadata, whole_frame=True)


def _resizing_matrix(size: int, new_size: int) -> Array:
    taps, matrix = _Taps.of(size, new_size), np.zeros((new_size, size), np.float32)
    np.add.at(matrix, (np.arange(new_size)[:, None], taps.sources), taps.weights)
    return matrix
