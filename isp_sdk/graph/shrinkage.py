"""The parts that make BMTNet denoise, on maps of tokens.

References: `shrinkage.py` and `smoothing.py` in `tests/references/network/packed/`.
"""

from typing import NamedTuple

import numpy as np

from isp_sdk.graph.operators import concatenate, convolve, log
from isp_sdk.graph.products import dense
from isp_sdk.graph.tensor import LARGEST_HALF, Tensor
from isp_sdk.graph.tokens import as_map, as_planes
from isp_sdk.graph.weights import Weights
from isp_sdk.network.architecture import CONTRAST_FLOOR, TOKEN
from isp_sdk.network.denoising import NEIGHBOURS, OUTSIDE, SMALLEST_DEVIATION, Denoising

# Small variances underflow in float16, so they are held at a multiple of their size.
_DEVIATION_SCALE = 32
_VARIANCE_SCALE = _DEVIATION_SCALE**2
_TRUST_SCALE = 64
_LARGEST_STEP = 250  # in deviations. It pulls nothing, and its square fits float16


class TokenNoise(NamedTuple):
    """The network's `noise` input, as maps or as values that broadcast to them."""

    shot: Tensor
    read: Tensor
    foot: Tensor


class Shrunk(NamedTuple):
    base: Tensor
    detail: Tensor
    contrast: Tensor
    trunk: Tensor
    deviation: Tensor
    relative: Tensor
    """Each colour's deviation, against the contrast."""


def shrunk(
    weights: Weights,
    constants: Denoising,
    detail: Tensor,
    means: Tensor,
    noise: TokenNoise,
    trunk: Tensor,
) -> Shrunk:
    """Each token through its own Wiener filter, and the trunk told of the noise."""
    own, count, thrice = weights.within("shrinkage"), detail.shape[2], np.ones((1, 3))
    level = means.clip(0.04045) + 0.055
    light = (level * (1 / 1.055)) ** 2.4
    slope = level / light * (1 / 2.4)  # the curve's
    signal = (light - noise.foot @ thrice).clip(0) * slope**2
    variance = (
        signal * (noise.shot * _VARIANCE_SCALE) + (noise.read * _DEVIATION_SCALE * slope) ** 2
    )
    gains, ones = own.of("noise_gains").T / _VARIANCE_SCALE, np.ones(count)

    # Within this paragraph, variances are in units of the usual contrast's.
    usual = constants.usual_contrast**2
    expected = dense(
        variance.clip(high=LARGEST_HALF * usual / gains.sum(axis=1).max()), gains / usual
    )
    trust = _TRUST_SCALE / (1 + expected) ** 2
    trusted = trust * expected
    excess = (trust * detail * detail).mean(2) * (1 / usual) - trusted.mean(2)
    doubt = (trusted**2).mean(2) ** 0.5 * (0.5 / count) ** 0.5
    spread = (excess.clip(0, LARGEST_HALF / 2) + doubt) ** 0.5 / trust.mean(2).clip(1e-4) ** 0.5
    contrast = spread * constants.usual_contrast + CONTRAST_FLOOR

    deviations, unit = variance**0.5, weights.of("deviation").item()
    against_contrast = deviations / (contrast @ thrice)
    ratios = (against_contrast**2).clip(high=LARGEST_HALF)
    for_base, for_passes = (
        detail / dense(ratios, gains * np.exp(own.of(caution))[:, None], ones)
        for caution in ("base_caution", "detail_caution")
    )
    synthesis, unbiased = own.of("synthesis"), means + variance / level * (0.7 / _VARIANCE_SCALE)
    base = dense(for_base, synthesis[:, :-3], dense(unbiased, synthesis[:, -3:]))

    relative = against_contrast * (1 / (_DEVIATION_SCALE * unit))
    absolute = deviations * (1 / (_DEVIATION_SCALE * constants.deviation_unit))
    context = own.of("context")
    told = [
        (log(1 + relative), context[:, :3]),
        (log(1 + absolute), context[:, 3:6]),
        (relative / (1 + relative), context[:, 6:7] * (0, 1, 0)),
        (means * 0 + noise.foot**0.5 @ thrice, context[:, 7:] * (4, 0, 0)),
    ]
    features, columns = zip(*told, strict=True)
    trunk = dense(concatenate(features, 2), np.hstack(columns), trunk)
    deviation = variance.mean(2) ** 0.5 * (1 / _DEVIATION_SCALE) + SMALLEST_DEVIATION
    return Shrunk(base, for_passes, contrast, trunk, deviation, relative)


def smoothing(
    weights: Weights,
    spacing: int,
    base: Tensor,
    correction: Tensor,
    unit: float,
    normed_trunk: Tensor,
    deviation: Tensor,
) -> Tensor:
    """The correction, after the pull of eight distant tokens' colours."""
    ways, sites = len(NEIGHBOURS), TOKEN * TOKEN
    # A fourth channel is 1 on the map, so that it differs only from what lies outside.
    axes = np.pad(np.tile(weights.of("axes").reshape(3, 3), sites) / sites, ((0, 1), (0, 0)))
    colors = dense(correction, axes * unit, dense(base, axes, np.eye(4)[3]))
    gates = dense(normed_trunk, np.tile(weights.of("gate"), (ways, 1)), np.ones(3 * ways))
    differences, own = np.zeros((ways, 3, 4, 3, 3)), np.column_stack([np.eye(3), [OUTSIDE] * 3])
    for way, (down, across) in enumerate(NEIGHBOURS):
        differences[way, :, :, 1 + down, 1 + across], differences[way, :, :, 1, 1] = own, -own
    kernel = differences.reshape(-1, 4, 3, 3)
    steps = as_map(convolve(as_planes(colors), kernel, padding=spacing, dilation=spacing))
    deviations = deviation @ np.ones((1, 3 * ways))
    steps = (steps / deviations).clip(-_LARGEST_STEP, _LARGEST_STEP)
    stopping = np.kron(np.eye(ways), np.exp(weights.of("log_stopping")).reshape(3, 3))
    pulls = gates * steps * deviations / dense(steps**2, stopping, np.ones(3 * ways)) ** 2
    return dense(pulls, weights.of("spread") / unit, correction)
