"""BMTNet's nodes, from the weights in a model file.

Reference: `tests/references/network/packed/engine.py`, which tells each step.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from isp_sdk.core.cfa import CFA, FAMILIES
from isp_sdk.core.errors import ConfigError
from isp_sdk.graph.operators import at_least, by_channel, concatenate, convolve, log, mix, to_pixels
from isp_sdk.graph.pictures import extended, repeated, srgb_decoded, srgb_encoded
from isp_sdk.graph.tensor import Array, Tensor, Value
from isp_sdk.graph.trunk import Weights, block, layer_norm
from isp_sdk.network.architecture import CONTRAST_FLOOR, FULL_PASSES, TOKEN, Architecture
from isp_sdk.network.denoising import NEIGHBOURS, OUTSIDE, SMALLEST_DEVIATION, Denoising
from isp_sdk.network.model_file import ModelFile

_SITES = TOKEN * TOKEN

Shading = Callable[[Array, Array], Tensor]
"""From rows and columns, the 1 × 3 × rows × columns gains that have raised the noise."""


class LiveNoise(NamedTuple):
    """As `network.denoising.Noise`, with `shot` and `read` as 1 × 3 × 1 × 1."""

    shot: Tensor
    read: Tensor
    foot: Tensor
    """What has been added to the samples."""
    shading: Shading | None


class _Tokens(NamedTuple):
    base: Tensor
    detail: Tensor
    contrast: Tensor


class NetworkGraph:
    """A demosaicer or an inpainter, for one pattern at any phase."""

    def __init__(self, file: ModelFile, cfa: CFA) -> None:
        shape = file.contract.architecture
        plain = isinstance(shape, Architecture) and not shape.encoder and shape.views == 1
        if not (isinstance(shape, Architecture) and plain) or "quadtree" in " ".join(shape.blocks):
            raise ConfigError(
                "a network with an encoder, quadtree scans or several views has no graph. "
                "Use bmtnet or bmtnet-fast."
            )
        phase = cfa.phase_in(FAMILIES[shape.family])
        if phase is None:
            raise ConfigError(
                f"its model is for {shape.family} sensors, and the pattern is {cfa}. "
                "Use a model that was trained for this pattern."
            )
        self.shape, self._weights, self._cfa, self._phase = shape, Weights(file.weights), cfa, phase
        self.halo = shape.halo + shape.alignment * any(phase)

    def __call__(self, mosaic: Tensor, noise: LiveNoise | None = None) -> Tensor:
        """From and to linear light. Holes hold estimates, and a denoising network needs `noise`."""
        (height, width), (top, left) = mosaic.shape[2:], self._phase
        below, right = (-end % self.shape.alignment for end in (top + height, left + width))
        reach = self.shape.reach
        margins = (reach + top, reach + below), (reach + left, reach + right)
        padded = extended(srgb_encoded(mosaic), self._cfa, (TOKEN, TOKEN), margins)
        pixels = to_pixels(self._tokens(padded, noise), TOKEN)
        return srgb_decoded(pixels[:, :, top : top + height, left : left + width])

    def _tokens(self, padded: Tensor, noise: LiveNoise | None) -> Tensor:
        shape, weights, stride = self.shape, self._weights, (TOKEN, TOKEN)
        detail = convolve(padded, weights.of("analysis")[:-3], stride=stride)
        means = convolve(padded, weights.of("analysis")[-3:], stride=stride)
        context = weights.of("context.weight")[:, 0, 0]
        trunk = mix(means, 4 * context[:, :3], -2 * context[:, :3].sum(axis=1))
        trunk = trunk + self._from_holes(means, context[:, 3:])
        if shape.denoising:
            assert noise
            variance, level = self._variance(means, noise)
            unbiased = means + 0.7 * variance / level
            tokens = _shrunk(weights, shape.denoising, detail, unbiased, variance)
            trunk = trunk + _noise_context(weights, shape.denoising, tokens, variance, noise.foot)
            deviation = variance.mean(1) ** 0.5 + SMALLEST_DEVIATION
        else:
            contrast = (detail**2).mean(1) ** 0.5 + CONTRAST_FLOOR
            base = convolve(padded, weights.of("base"), stride=stride)
            tokens = _Tokens(base, detail / contrast, contrast)

        unit, correction = weights.of("deviation").item(), None
        log_contrast = log(tokens.contrast)
        busy = at_least(tokens.contrast, shape.flat_contrast) if shape.flat_contrast else 1.0
        for index, spacing in enumerate(shape.smoothing):
            own, share = weights.within(f"passes.{index}"), busy if index >= FULL_PASSES else 1.0
            responses, sensed = _responses(own, shape.filters, tokens, correction)
            trunk = trunk + sensed * share + log_contrast * by_channel(own.of("contrast_weight"))
            for position, kind in enumerate(shape.passes[index]):
                trunk = block(own.within(f"blocks.{position}"), kind, trunk)
            normed = layer_norm(trunk)
            steered = mix(normed, own.of("gate.weight"), own.of("gate_bias")) * responses
            change = mix(steered, own.of("correct.weight")) * (tokens.contrast * share)
            correction = change if correction is None else correction + change
            if spacing:
                estimate = tokens.base + correction * unit
                pull = _smoothing(own.within("smoothing"), spacing, estimate, normed, deviation)
                correction = correction + pull * (deviation * (1 / unit))

        assert correction
        always = shape.corrected().ravel()
        in_holes = np.repeat(np.eye(_SITES), shape.channels, axis=0) * ~always[:, None]
        free = self._from_holes(means, unit * in_holes) + by_channel(unit * always)
        return tokens.base + correction * free

    def _from_holes(self, like: Tensor, matrix: Array) -> Value:
        """Each token's 16 flags for its event sites, through a matrix."""
        cfa = self._cfa.shifted(-self._phase[0], -self._phase[1])
        rows, columns = (int(np.lcm(size, TOKEN)) // TOKEN for size in cfa.shape)
        holes = cfa.holes(rows * TOKEN, columns * TOKEN).reshape(rows, TOKEN, columns, TOKEN)
        flags = holes.transpose(1, 3, 0, 2).reshape(_SITES, rows, columns).astype(np.float32)
        if rows == columns == 1:
            return by_channel(matrix @ flags.ravel())
        planes = [repeated(tile, like).reshape(1, 1, *like.shape[2:]) for tile in flags]
        return mix(concatenate(planes), matrix)

    def _variance(self, means: Tensor, noise: LiveNoise) -> tuple[Tensor, Tensor]:
        """Of each token's gamma-encoded colours; and their level on the curve's own scale."""
        shot, read = noise.shot, noise.read
        if noise.shading:
            rows, columns = (
                np.arange(count) * TOKEN + TOKEN // 2 - start
                for count, start in zip(means.shape[2:], self._phase, strict=True)
            )
            raised = noise.shading(rows, columns)
            shot, read = shot * raised, read * raised
        level = means.clip(0.04045) + 0.055
        light = (level * (1 / 1.055)) ** 2.4
        linear = shot * (light - noise.foot).clip(0) + read**2
        return linear * (level / (light * 2.4)) ** 2, level


def _responses(
    weights: Weights, filters: int, tokens: _Tokens, correction: Tensor | None
) -> tuple[Tensor, Tensor]:
    """Of a pass's steered filters, and what the trunk senses of the others."""
    seen, respond = tokens.detail, weights.of("respond.weight")
    if correction:
        feedback = convolve(correction, weights.kernel("feedback.weight"), padding=1)
        seen = concatenate([seen, feedback / tokens.contrast])
    probes = abs(mix(seen, respond[filters:]))
    return mix(seen, respond[:filters]), mix(probes, weights.of("sense.weight"))


def _shrunk(
    weights: Weights, constants: Denoising, detail: Tensor, means: Tensor, variance: Tensor
) -> _Tokens:
    """Each token through its own Wiener filter."""
    own, count = weights.within("shrinkage"), detail.shape[1]
    expected = mix(variance, own.of("noise_gains").T)
    trust = 1 / (1 + expected * constants.usual_contrast**-2) ** 2
    excess = (trust * (detail**2 - expected)).mean(1).clip(0)
    doubt = (((trust * expected) ** 2).mean(1) * (0.5 / count)) ** 0.5
    contrast = ((excess + doubt) / trust.mean(1)) ** 0.5 + CONTRAST_FLOOR
    ratio = expected / contrast**2
    for_base, for_passes = (
        detail / (1 + ratio * by_channel(np.exp(own.of(caution))))
        for caution in ("base_caution", "detail_caution")
    )
    base = mix(concatenate([for_base, means]), own.of("synthesis"))
    return _Tokens(base, for_passes / contrast, contrast)


def _noise_context(
    weights: Weights, constants: Denoising, tokens: _Tokens, variance: Tensor, foot: Tensor
) -> Tensor:
    deviations, matrix = variance**0.5, weights.of("shrinkage.context")
    relative = deviations / (tokens.contrast * weights.of("deviation").item())
    logs = log(1 + concatenate([relative, deviations * (1 / constants.deviation_unit)]))
    green = relative[:, 1:2]
    told = mix(concatenate([logs, green / (1 + green)]), matrix[:, :-1])
    return told + foot**0.5 * by_channel(4 * matrix[:, -1])


def _smoothing(
    weights: Weights, spacing: int, estimate: Tensor, normed_trunk: Tensor, deviation: Tensor
) -> Tensor:
    """The pull of eight distant tokens' colours, in units of the noise's deviation."""
    ways = len(NEIGHBOURS)
    axes = np.tile(weights.of("axes").reshape(3, 3), _SITES) / _SITES
    colours = mix(estimate, axes, np.full(3, OUTSIDE))
    differences = np.zeros((ways, 3, 3, 3, 3))
    for way, (down, across) in enumerate(NEIGHBOURS):
        differences[way, :, :, 1 + down, 1 + across] = np.eye(3)
        differences[way, :, :, 1, 1] = -np.eye(3)
    kernel = differences.reshape(-1, 3, 3, 3)
    steps = convolve(colours, kernel, padding=spacing, dilation=spacing) / deviation
    stopping = np.kron(np.eye(ways), np.exp(weights.of("log_stopping")).reshape(3, 3))
    gates = mix(normed_trunk, np.tile(weights.of("gate"), (ways, 1)), np.ones(3 * ways))
    pulls = gates * steps / mix(steps**2, stopping, np.ones(3 * ways)) ** 2
    return mix(pulls, weights.of("spread"))
