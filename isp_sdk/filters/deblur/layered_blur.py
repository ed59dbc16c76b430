"""The frame that a sharp picture gives, as its layers move and hide one another."""

from collections.abc import Sequence
from itertools import permutations

import numpy as np

from isp_sdk.filters.deblur.layers import Layers
from isp_sdk.filters.deblur.maps import Floats, doubled, halved
from isp_sdk.filters.deblur.path_blur import Factor

_TINY = np.float32(1e-5)


class LayeredBlur:
    """A layer shows in a pixel for as long as it covers it, unless those in front leave less."""

    def __init__(self, layers: Layers) -> None:
        frame, still = layers.video.blurred, layers.still
        self._blurs = [layer.motion.blur() for layer in layers.moving]
        self._shares = [Factor.of(layer.share) for layer in layers.moving]
        ones = Factor.of(np.ones_like(frame))

        def of_each(picture: Floats) -> list[Floats]:
            outs = [np.zeros_like(picture) for _ in self._blurs]
            for blur, share, out in zip(self._blurs, self._shares, outs, strict=True):
                blur.add(picture, share, ones, out)
            return [halved(out) for out in (*outs, still * picture)]

        covers = of_each(ones.values)
        inverses = [1 / (cover + _TINY) for cover in covers]
        lights = list(map(np.multiply, of_each(np.exp(layers.picture)), inverses))
        shown = _shown(covers, _order(covers, lights, halved(frame)))
        covered = np.sum(shown, axis=0)
        self.covered = doubled(covered)
        """The share of the exposure for which a pixel sees something that the picture shows."""
        parts = [part / (covered + _TINY) for part in shown]
        mixed = _weighted(parts, lights)
        self.mixing = doubled(_weighted(parts, [np.abs(light - mixed) for light in lights]))
        """How far the light of the layers that a pixel sees differs: what a wrong outline costs."""
        *visible, of_still = map(doubled, map(np.multiply, parts, inverses))
        self._visible, self._still = [Factor.of(each) for each in visible], of_still * still
        # White must stay white.
        scale = 1 / np.maximum(self(ones.values), np.float32(0.01))
        for factor in (self._still, *visible):
            factor *= scale

    def __call__(self, picture: Floats) -> Floats:
        out: Floats = self._still * picture
        for blur, share, visible in zip(self._blurs, self._shares, self._visible, strict=True):
            blur.add(picture, share, visible, out)
        return out

    def reverse(self, picture: Floats) -> Floats:
        """The transpose, as far as neighbouring blocks move alike."""
        out: Floats = self._still * picture
        for blur, share, visible in zip(self._blurs, self._shares, self._visible, strict=True):
            blur.add(picture, visible, share, out, -1)
        return out


def _order(covers: Sequence[Floats], lights: Sequence[Floats], frame: Floats) -> Sequence[int]:
    """From the front: the one that gives the frame best."""
    covers, lights = ([each[::3, ::3].copy() for each in maps] for maps in (covers, lights))
    errors = [light / frame[::3, ::3] - 1 for light in lights]

    def misfit(order: Sequence[int]) -> float:
        return float(np.abs(_weighted(_shown(covers, order), errors)).clip(max=0.3).sum())

    return min(permutations(range(len(covers))), key=misfit)


def _weighted(weights: Sequence[Floats], maps: Sequence[Floats]) -> Floats:
    return np.asarray(sum(map(np.multiply, weights, maps)))


def _shown(covers: Sequence[Floats], order: Sequence[int]) -> list[Floats]:
    free, shown = np.ones_like(covers[0]), list(covers)
    for layer in order:
        shown[layer] = np.minimum(covers[layer], free)
        free -= shown[layer]
    return shown
