"""A trial of sharpening the frame alone, which the events then judge.

Each site scans a line of the sharp scene. If the frame has the blur of the events' motion, then
deconvolving it makes it more like those scans. If it is sharp already, or blurred in another way,
that only makes it ring. Both pictures are held against the same scans, so a subject that is soft
or streaked by itself favours neither.
"""

from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from isp_sdk.filters.deblur.layered_blur import LayeredBlur
from isp_sdk.filters.deblur.layers import Layer, Layers
from isp_sdk.filters.deblur.maps import CELL, Floats, halved

_ROUNDS, _OVERSTEP = 4, 1.5  # of Richardson and Lucy's deconvolution
_SHARES = np.linspace(0, 1, 101)
_MOST_SITES, _INSTANTS = 3000, 15
_MOMENT = np.float32(0.05)  # of the exposure
_TINY = np.float32(1e-5)
_QUIET = 0.05  # a variance of log light. Scans with more all count alike


class Outcome(NamedTuple):
    share: float
    """Of the sharpening, that fits the scans best: near 0 for a sharp frame, and at most 1."""
    reshaped: float
    """The share of the sharpening that is not just more contrast.

    The scans can't judge that part, as the threshold is not known. Even stripes have no other.
    """
    lead: float
    """The share of the exposure by which the scans run ahead of the frame. Slow pixels lag."""
    relief: float
    """The share of the sharpened frame's misfit that the lead accounts for."""


def try_sharpening(
    layers: Layers, blur: LayeredBlur, whole: Floats, known: NDArray[np.bool_]
) -> Outcome | None:
    """With the layers of mid-exposure. None if no site scans one.

    `whole` is the reverse blur of a white picture, and `known` a map of where the blur holds.
    """
    plain = layers.video.blurred
    plain, sharp = np.log(plain), np.log(_deconvolved(plain, blur, whole))
    scans = [_scans(layers, layer, known, plain, sharp) for layer in layers.moving]
    if not (scans := [each for each in scans if each.size]):
        return None
    lines = np.concatenate(scans, axis=1).reshape(4, -1).astype(np.float64)
    products = lines @ lines.T + 1e-9 * np.eye(4)
    without_plain = np.ix_([0, 2, 3], [0, 2, 3])
    return Outcome(*_best_share(products[:3, :3]), *_best_lead(products[without_plain]))


def _best_share(products: Floats) -> tuple[float, float]:
    """From those of the scans, the plain picture and the sharp one."""
    mixes = np.column_stack([1 - _SHARES, _SHARES])
    fits = mixes @ products[0, 1:] / np.sqrt((mixes @ products[1:, 1:] * mixes).sum(axis=1))
    (plain, both), (_, sharp) = products[1:, 1:]
    reshaped = (sharp - both**2 / plain) / (sharp - 2 * both + plain)
    return float(_SHARES[fits.argmax()]) if fits.max() > 0 else 0.0, float(reshaped)


def _best_lead(products: Floats) -> tuple[float, float]:
    """From those of the scans, the sharp picture and its rate of change. To first order."""
    total, shared = products[0, 0], products[0, 1:]
    gain, rate = fit = np.linalg.solve(products[1:, 1:], shared)
    on_time, leading = total - shared[0] ** 2 / products[1, 1], total - fit @ shared
    return float(rate / max(gain, 1e-6)), float(1 - leading / on_time)


def _deconvolved(frame: Floats, blur: LayeredBlur, whole: Floats) -> Floats:
    picture = frame.copy()
    covered, step = (blur.covered > 0.9).astype(np.float32), _OVERSTEP / (whole + _TINY)
    for _ in range(_ROUNDS):
        lacking = (frame / (blur(picture) + _TINY) - 1) * covered
        picture *= (1 + step * blur.reverse(lacking)).clip(0.5, 2)
    return picture


def _scans(
    layers: Layers, layer: Layer, known: NDArray[np.bool_], plain: Floats, sharp: Floats
) -> Floats:
    """4 × sites × instants of log light, weighted, and less each site's mean.

    They are what the sites saw, what they would have of each picture, and how fast the last
    changes as the picture slides along its path.
    """
    video = layers.video
    sites = np.flatnonzero(
        video.at_sites(known & (halved(layer.share) > 0.8) & (video.activity > 0.5))
    )
    if not len(sites):
        return np.empty(0, np.float32)
    # An odd stride takes sites of every colour.
    sites = sites[:: -(-len(sites) // _MOST_SITES) | 1]
    instants = slice(0, -1, len(video.times) // _INSTANTS)
    y, x = video.y[sites], video.x[sites]
    places = layer.motion.shifts(video.times[instants])[y // CELL, x // CELL]
    places += np.column_stack([x, y]).astype(np.float32)[..., None]
    step = _MOMENT * (places[..., [-1]] - places[..., [0]])

    def scanned(picture: Floats, at: Floats = places) -> Floats:
        return cv2.remap(picture, at[:, 0], at[:, 1], cv2.INTER_LINEAR, None, cv2.BORDER_REPLICATE)

    rate = (scanned(sharp, places + step) - scanned(sharp, places - step)) / (2 * _MOMENT)
    scans = np.array([video.samples.changes[sites, instants], scanned(plain), scanned(sharp), rate])

    claims = np.square(scanned(layer.share)) + _TINY
    means = claims / claims.sum(axis=1, keepdims=True)
    scans -= (scans * means).sum(axis=2, keepdims=True)
    variance = (np.square(scans[0]) * means).sum(axis=1, keepdims=True)
    return np.asarray(scans * np.sqrt(claims / (variance + _QUIET)))
