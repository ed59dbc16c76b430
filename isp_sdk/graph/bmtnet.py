"""BMTNet's nodes, from the weights in a model file.

Reference: `tests/references/network/packed/engine.py`, which tells each step. There the filters
see the detail over its contrast. Here only the probes are divided by it, which is the same.
"""

from typing import NamedTuple

import numpy as np

from isp_sdk.graph.operators import at_least, concatenate, log, maximum
from isp_sdk.graph.picking import picking_weights, where_picked
from isp_sdk.graph.products import coarse_dense, dense
from isp_sdk.graph.shrinkage import TokenNoise, shrunk, smoothing
from isp_sdk.graph.tensor import Array, Tensor, Value
from isp_sdk.graph.tokens import Neighbours, by_quarter, frames_of, on_tokens, to_map, to_windows
from isp_sdk.graph.trunk import bits_of, block, conv_block, layer_norm
from isp_sdk.graph.weights import Weights
from isp_sdk.network.architecture import CONTRAST_FLOOR, FULL_PASSES, TOKEN, Architecture

_SITES = TOKEN * TOKEN


def bmtnet(
    shape: Architecture,
    weights: Weights,
    samples: Tensor,
    holes: Value,
    noise: TokenNoise | None,
    embedding: Tensor | None = None,
) -> Tensor:
    """Tokens of pixels, from tokens of gamma-encoded samples that have one more all around.

    `holes` has a channel for each site of a token, which is 1 at event sites.
    """
    unit, around = weights.of("deviation").item(), Neighbours(samples, has_margin=True)
    analysis = on_tokens(weights.whole("analysis").transpose(0, 2, 3, 1))
    components = around.filtered(analysis)
    detail, means = components[:, :, :-3], components[:, :, -3:]
    context = weights.of("context.weight")[:, 0, 0]
    start = _through(holes, context[:, 3:]) - 2 * context[:, :3].sum(axis=1)
    trunk = dense(means, 4 * context[:, :3], start)
    unmeasured = shape.unmeasured().ravel()
    in_holes = np.repeat(np.eye(_SITES), shape.channels, axis=0) * ~unmeasured[:, None]
    free: Value = _through(holes, in_holes) + unmeasured
    if constants := shape.denoising:
        assert noise
        base, detail, contrast, trunk, deviation, relative = shrunk(
            weights, constants, detail, means, noise, trunk
        )
        if constants.fading:
            doubt = relative / (relative + constants.fading)
            by_site = np.tile(np.eye(3), (_SITES, 1))
            if isinstance(free, Tensor):
                free = maximum(dense(doubt, by_site), free)
            else:
                free = dense(doubt, by_site * (1 - free[:, None]), free)
        elif constants.corrects_measured:
            free = np.ones(1)
    else:
        contrast = (detail**2).mean(2) ** 0.5 + CONTRAST_FLOOR
        base = around.filtered(on_tokens(weights.whole("base").transpose(0, 2, 3, 1)))

    shared, correction, order = [detail], None, by_quarter(shape.channels)
    if quartered := bool(shape.bank and samples.graph.for_cpu):
        weights = _correcting_in(order, weights)
    if shape.bank:
        shared = _responses(detail, weights.matrix("bank.weight"), shape.filters)
    passes = _Passes(shape, weights, shared, contrast)
    for index, spacing in enumerate(shape.smoothing[: shape.full_passes]):
        trunk, normed, correction = passes.run(index, trunk, correction, embedding)
        if spacing:
            own = weights.within(f"passes.{index}.smoothing")
            correction = smoothing(own, spacing, base, correction, unit, normed, deviation)
    assert correction
    if shape.picked_passes:
        correction = correction + passes.in_windows(trunk, normed, correction)
    if quartered:
        correction, unit = dense(correction, np.eye(len(order))[:, order] * unit), 1
    pixels: Tensor = base + correction * (free * unit)
    return pixels


def _correcting_in(order: Array, weights: Weights) -> Weights:
    """With the correction's channels in that order, in each layer that adds to it."""
    layers = ".correct.weight", ".smoothing.spread"
    tensors = weights.tensors.items()
    return weights._replace(tensors={k: v[order] if k.endswith(layers) else v for k, v in tensors})


def _through(holes: Value, matrix: Array) -> Value:
    return dense(holes, matrix) if isinstance(holes, Tensor) else matrix @ holes


class _Passes(NamedTuple):
    shape: Architecture
    weights: Weights
    shared: list[Tensor]
    """The bank's responses and its probes or, without a bank, the detail."""
    contrast: Tensor
    framing_bits: Tensor | None = None
    framing_correction: Tensor | None = None
    """These two lie around picked windows."""

    def run(
        self, index: int, trunk: Tensor, correction: Tensor | None, embedding: Tensor | None
    ) -> tuple[Tensor, Tensor, Tensor]:
        """One pass gives the trunk, that normalised, and the correction."""
        shape, own = self.shape, self.weights.within(f"passes.{index}")
        seen, banked = ([], self.shared) if shape.bank else (self.shared, [])
        if correction:
            seen = [*seen, self._feedback(own.whole("feedback.weight"), correction)]

        def respond(part: int) -> Tensor:
            if not seen:
                return banked[part]
            matrix = own.matrix("respond.weight")[_parts(shape.filters)[part]]
            return coarse_dense(concatenate(seen, 2), matrix, banked[part] if banked else None)

        skips_flat = shape.flat_contrast and index >= FULL_PASSES
        busy = at_least(self.contrast, shape.flat_contrast) if skips_flat else 1.0
        trunk = dense(log(self.contrast), own.of("contrast_weight")[:, None], trunk)
        scale = (busy / self.contrast) @ np.ones((1, shape.probes))
        trunk = coarse_dense(abs(respond(1)) * scale, own.matrix("sense.weight"), trunk)
        for position, kind in enumerate(shape.passes[index]):
            part = own.within(f"blocks.{position}")
            if self.framing_bits:
                trunk = conv_block(part, trunk, self.framing_bits)
            else:
                trunk = block(part, kind, trunk, embedding)
        normed = layer_norm(trunk)
        gains = coarse_dense(normed, own.matrix("gate.weight"), own.of("gate_bias"))
        steered = gains * respond(0) * busy
        return trunk, normed, coarse_dense(steered, own.matrix("correct.weight"), correction)

    def _feedback(self, kernel: Value, correction: Tensor) -> Tensor:
        around = Neighbours(correction, self.framing_correction)
        if self.shape.bank and correction.graph.for_cpu:
            assert isinstance(kernel, np.ndarray)
            return around.halfway_filtered(kernel, coarse_dense)
        on_whole_tokens = on_tokens(kernel) if self.shape.bank else kernel
        return around.filtered(on_whole_tokens, product=coarse_dense)

    def in_windows(self, trunk: Tensor, normed: Tensor, correction: Tensor) -> Tensor:
        """What the picked passes add to the correction."""

        def passes(bits: Tensor, frames: Tensor, trunk: Tensor, *windows: Tensor) -> Tensor:
            before, contrast, *shared = windows
            windowed = _Passes(self.shape, self.weights, shared, contrast, bits, frames)
            after = before
            for index in range(self.shape.full_passes, len(self.shape.passes)):
                trunk, _, after = windowed.run(index, trunk, after, None)
            return after - before

        windows = [to_windows(each) for each in (trunk, correction, self.contrast, *self.shared)]
        counts = picking_weights(self.weights.within("predictor"), to_windows(normed), windows[2])
        frames = [frames_of(each) for each in (bits_of(normed), correction)]
        return to_map(where_picked(passes, frames + windows, counts), correction)


def _parts(filters: int) -> tuple[slice, slice]:
    """Of the responses: the steered filters', and the probes'."""
    return np.s_[:filters], np.s_[filters:]


def _responses(inputs: Tensor, matrix: Value, filters: int) -> list[Tensor]:
    return [coarse_dense(inputs, matrix[part]) for part in _parts(filters)]
