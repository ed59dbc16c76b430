"""The sharp picture's colours, once its luminance is known."""

import numpy as np

from isp_sdk.filters.deblur.deconvolution import Deconvolution, Weights
from isp_sdk.filters.deblur.layered_blur import LayeredBlur
from isp_sdk.filters.deblur.layers import Layers
from isp_sdk.filters.deblur.maps import Floats, doubled, halved, local_mean, smooth
from isp_sdk.filters.deblur.video import DARK

_GUESS_ERROR = 0.4  # as a share of the light
_SMOOTHER = 1.5  # times as much as luminance
_ROUNDS = 3
_NEARBY = 1.5  # pixels of a map


def color_changes(
    layers: Layers,
    blur: LayeredBlur,
    weights: Weights,
    colors: list[Floats],
    sharp: Floats,
    luminance: Floats,
) -> list[Floats]:
    """What to add to each of the frame's `colors`. `weights` gave the `sharp` luminance."""
    blurred = layers.video.blurred
    changes = [slope * (sharp - blurred) for slope in _slopes(colors, blurred)]
    for color in (0, 2) if layers.video.colors is not None else ():
        changes[color] += _seen_by_sites(layers, color, colors[color], changes[color])

    prior = 1 / np.square(_GUESS_ERROR * sharp)
    weights = Weights(weights.blurred, prior, _SMOOTHER * weights.across, _SMOOTHER * weights.down)
    deconvolution = Deconvolution(blur, weights, layers.still)
    for color in (0, 2):
        guess = colors[color] + changes[color] - sharp
        residual = deconvolution.from_zero(colors[color] - blurred - blur(guess), _ROUNDS)
        changes[color] += residual
        changes[1] -= residual * (luminance[color] / luminance[1])
    return changes


def _slopes(colors: list[Floats], blurred: Floats) -> list[Floats]:
    """How each colour changes with luminance nearby, since blur mixes colours along that line.

    Where luminance is flat, a colour is taken to change in proportion.
    """
    light = halved(blurred)
    mean = smooth(light, _NEARBY)
    doubt = 0.01 * np.square(mean)
    variance = np.maximum(smooth(light * light, _NEARBY) - mean * mean, 0) + doubt
    flat = doubled(doubt / variance) / blurred

    def slope(color: Floats) -> Floats:
        small = halved(color)
        covariance = smooth(small * light, _NEARBY) - smooth(small, _NEARBY) * mean
        return doubled(covariance / variance) + (color + DARK) * flat

    return list(map(slope, colors))


def _seen_by_sites(layers: Layers, color: int, blurred: Floats, change: Floats) -> Floats:
    """What a guess at one colour's change lacks, by the sites under that colour's filter."""
    video, guess = layers.video, np.maximum(blurred + change + DARK, DARK / 2)
    base = np.log(np.maximum(video.at_sites(blurred) + DARK, DARK / 2))
    samples = video.samples._replace(base=base)
    sums, _ = layers.gathered(samples, np.log(guess), only=np.asarray(video.colors == color))
    return np.asarray(guess * doubled(np.expm1(local_mean(halved(sums), 0.75, prior=0.2))))
