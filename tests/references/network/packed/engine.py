"""The whole network, with the float layers of `outer_layers.py` and `passes.py`, unrounded."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from isp_sdk.network.architecture import CONTRAST_FLOOR, FULL_PASSES, GRIDS, TOKEN
from references.network.packed.binary import layer_norm
from references.network.packed.conv import conv_block
from references.network.packed.mamba import bi_mamba
from references.network.packed.shrinkage import shrink
from references.network.packed.smoothing import smoothing
from references.network.packed.swin import bi_swin


def block(weights, name, kind, trunk, embedding=None):
    if kind == "conv":
        return conv_block(weights, name, trunk)
    (first, second), (scan_grid, attention_grid) = np.split(trunk, 2, axis=-1), GRIDS[kind]
    first = bi_mamba(weights, f"{name}.mamba", scan_grid, first, embedding)
    return np.dstack([first, bi_swin(weights, f"{name}.swin", attention_grid, second)])


def _float_layer(weights, name, values):
    """A 1×1 or 3×3 convolution, with zeros beyond the map."""
    kernel = weights[f"{name}.weight"]
    padded = np.pad(values, ((kernel.shape[1] // 2,) * 2,) * 2 + ((0, 0),))
    patches = sliding_window_view(padded, kernel.shape[1:3], axis=(0, 1))
    return np.einsum("ijcyx,oyxc->ijo", patches, kernel, optimize=True)


def _one_pass(shape, weights, index, detail, contrast, trunk, correction, embedding):
    name = f"passes.{index}"
    if index:
        feedback = _float_layer(weights, f"{name}.feedback", correction) / contrast
        detail = np.dstack([detail, feedback])
    responses, probes = np.dsplit(_float_layer(weights, f"{name}.respond", detail), [shape.filters])
    busy = contrast >= (shape.flat_contrast if index >= FULL_PASSES else 0)

    # The binary trunk sees how strongly some filters respond, and sets the gains of the others.
    trunk = trunk + busy * _float_layer(weights, f"{name}.sense", np.abs(probes))
    trunk = trunk + np.log(contrast) * weights[f"{name}.contrast_weight"]
    for position, kind in enumerate(shape.passes[index]):
        trunk = block(weights, f"{name}.blocks.{position}", kind, trunk, embedding)
    gains = _float_layer(weights, f"{name}.gate", layer_norm(trunk)) + weights[f"{name}.gate_bias"]
    change = _float_layer(weights, f"{name}.correct", gains * responses)
    return trunk, correction + busy * contrast * change


def network(shape, weights, mosaic, holes, embedding=None, noise=None):
    """(H + 8, W + 8) gamma-encoded samples and (H, W) holes give (H, W, channels)."""
    rows, columns = (size // TOKEN for size in holes.shape)
    holes = holes.reshape(rows, TOKEN, columns, TOKEN).swapaxes(1, 2).reshape(rows, columns, -1)
    first = TOKEN - shape.reach
    patches = sliding_window_view(mosaic.astype(float), (shape.patch, shape.patch))
    patches = patches[first::TOKEN, first::TOKEN][:rows, :columns]

    # Fixed filters split each token's patch into whitened detail and three colour means.
    analysed = np.einsum("ijyx,oyx->ijo", patches, weights["analysis"][:, 0])
    detail, means = np.dsplit(analysed, [-3])
    trunk = _float_layer(weights, "context", np.dstack([4 * means - 2, holes]))
    if shape.denoising:
        base, detail, contrast, context, deviation = shrink(
            weights, shape.denoising, detail, means, noise
        )
        trunk, free = trunk + context, 1
    else:
        base = np.einsum("ijyx,oyx->ijo", patches, weights["base"][:, 0])  # least squares
        contrast = np.sqrt(np.mean(detail**2, axis=-1, keepdims=True)) + CONTRAST_FLOOR
        detail = detail / contrast
        free = (shape.unmeasured() | holes[..., None]).reshape(base.shape)  # samples stay

    correction, unit = np.zeros_like(base), weights["deviation"]
    for index, spacing in enumerate(shape.smoothing):
        trunk, correction = _one_pass(
            shape, weights, index, detail, contrast, trunk, correction, embedding
        )
        if spacing:
            name, estimate = f"passes.{index}.smoothing", base + unit * correction
            correction += smoothing(weights, name, spacing, estimate, trunk, deviation) / unit

    tokens = (base + unit * free * correction).reshape(rows, columns, TOKEN, TOKEN, -1)
    return tokens.swapaxes(1, 2).reshape(rows * TOKEN, columns * TOKEN, -1)
