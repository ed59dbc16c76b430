"""The whole network, with the float layers of `outer_layers.py` and `passes.py`, unrounded."""

from itertools import product

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from isp_sdk.network.architecture import CONTRAST_FLOOR, FULL_PASSES, GRIDS, TOKEN, WINDOW
from references.network.packed.binary import layer_norm, sign
from references.network.packed.conv import conv_block
from references.network.packed.mamba import bi_mamba
from references.network.packed.picking import picking_weight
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
    return values @ weights[f"{name}.weight"][:, 0, 0].T


def _feedback(shape, kernel, framed):
    """Filters on each token's correction, and on what lies around it within one token."""
    if not shape.bank:
        patches = sliding_window_view(framed, (3, 3), axis=(0, 1))
    else:
        pixels = _as_pixels(framed)[TOKEN // 2 : -TOKEN // 2, TOKEN // 2 : -TOKEN // 2]
        patches = sliding_window_view(pixels, kernel.shape[1:3], axis=(0, 1))[::TOKEN, ::TOKEN]
    return np.einsum("ijcyx,oyxc->ijo", patches, kernel, optimize=True)


def _one_pass(shape, weights, index, detail, contrast, trunk, framed, embedding, signs=None):
    """Gives the trunk, and what is added to the correction, which comes `framed` by one token."""
    name = f"passes.{index}"
    filters = [weights["bank.weight"]] if shape.bank else []
    filters += [weights[f"{name}.respond.weight"]] if shape.response_inputs(index) else []
    if index:
        feedback = _feedback(shape, weights[f"{name}.feedback.weight"], framed)
        detail = np.dstack([detail, feedback / contrast])
    responses, probes = np.dsplit(detail @ np.concatenate(filters, 3)[:, 0, 0].T, [shape.filters])
    busy = contrast >= (shape.flat_contrast if index >= FULL_PASSES else 0)

    # The binary trunk sees how strongly some filters respond, and sets the gains of the others.
    trunk = trunk + busy * _float_layer(weights, f"{name}.sense", np.abs(probes))
    trunk = trunk + np.log(contrast) * weights[f"{name}.contrast_weight"]
    if signs is not None:
        trunk = conv_block(weights, f"{name}.blocks.0", trunk, signs)
    else:
        for position, kind in enumerate(shape.passes[index]):
            trunk = block(weights, f"{name}.blocks.{position}", kind, trunk, embedding)
    gains = _float_layer(weights, f"{name}.gate", layer_norm(trunk)) + weights[f"{name}.gate_bias"]
    return trunk, busy * contrast * _float_layer(weights, f"{name}.correct", gains * responses)


def _framed(values, beyond=0):
    return np.pad(values, ((1, 1), (1, 1), (0, 0)), constant_values=beyond)


def _picked_passes(shape, weights, detail, contrast, trunk, correction):
    """Each window runs them alone, within a frame of what the full passes left."""
    added, signs = np.zeros_like(correction), _framed(sign(layer_norm(trunk)), -1)
    for top, left in product(*(range(0, size, WINDOW) for size in trunk.shape[:2])):
        window = np.s_[top : top + WINDOW, left : left + WINDOW]
        frame = np.s_[top : top + WINDOW + 2, left : left + WINDOW + 2]
        own, framed = trunk[window], _framed(correction)[frame]
        weight = picking_weight(weights, own, contrast[window])
        for index in range(shape.full_passes, len(shape.passes)):
            seen = detail[window], contrast[window], own, framed
            own, change = _one_pass(shape, weights, index, *seen, None, signs[frame])
            framed[1:-1, 1:-1] += change
            added[window] += weight * change
    return added


def _as_pixels(tokens):
    rows, columns, _ = tokens.shape
    by_site = tokens.reshape(rows, columns, TOKEN, TOKEN, -1)
    return by_site.swapaxes(1, 2).reshape(rows * TOKEN, columns * TOKEN, -1)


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
    free = shape.unmeasured() | holes[..., None]  # other samples stay, unless they are noisy
    if shape.denoising:
        base, detail, contrast, context, deviation, taken = shrink(
            weights, shape.denoising, detail, means, noise
        )
        trunk, free = trunk + context, np.maximum(free, taken[:, :, None])
    else:
        base = np.einsum("ijyx,oyx->ijo", patches, weights["base"][:, 0])  # least squares
        contrast = np.sqrt(np.mean(detail**2, axis=-1, keepdims=True)) + CONTRAST_FLOOR
        detail = detail / contrast

    correction, unit = np.zeros_like(base), weights["deviation"]
    for index, spacing in enumerate(shape.smoothing[: shape.full_passes]):
        trunk, change = _one_pass(
            shape, weights, index, detail, contrast, trunk, _framed(correction), embedding
        )
        correction += change
        if spacing:
            name, estimate = f"passes.{index}.smoothing", base + unit * correction
            correction += smoothing(weights, name, spacing, estimate, trunk, deviation) / unit
    if shape.picked_passes:
        correction += _picked_passes(shape, weights, detail, contrast, trunk, correction)
    return _as_pixels(base + unit * free.reshape(base.shape) * correction)
