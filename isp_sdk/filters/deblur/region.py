"""A region's sharp picture. Its events are sharp but noisy; its frame is exact, but blurred."""

import cv2
import numpy as np

from isp_sdk.filters.deblur.colors import color_changes
from isp_sdk.filters.deblur.deconvolution import Deconvolution, Weights
from isp_sdk.filters.deblur.evidence import Evidence
from isp_sdk.filters.deblur.layered_blur import LayeredBlur
from isp_sdk.filters.deblur.layers import Layers
from isp_sdk.filters.deblur.maps import Floats, doubled, smooth
from isp_sdk.filters.deblur.video import DARK, SiteVideo, padded

_REACH = 24  # pixels from any event, beyond which nothing changes
_ROUNDS = 4, 5  # of conjugate gradients, before and after the events are weighed again
_MODEL_ERROR = 0.016  # of the frame, as a share of its light: demosaicing, and the motion's own
_UNEVEN_ERROR = 0.07  # more for each pixel by which neighbouring paths differ
_OUTLINE_ERROR = 0.6  # as a share of the difference between the layers that mix in a pixel
_EVENT_WEIGHT = 24  # how many independent samples a site's exposure is worth
_USABLE = 300  # the precision, relative to its light, at which the frame starts to count
_SITE_ERROR = 0.3  # of a site's change, as its threshold is not known
_DIFFERENCES = np.array([[-1, 1]], np.float32), np.array([[-1], [1]], np.float32)
_BEND = np.array([1, -2, 1], np.float32)


def sharpening(
    video: SiteVideo, rgb: Floats, luminance: Floats, noise: tuple[float, float], window: Floats
) -> Floats | None:
    """What to add to H × W × 3 samples for their picture at the video's instant.

    None if nothing moved, or the events are not this frame's.
    `luminance` weighs the three colours, and `noise` is its (shot, read). The result is
    multiplied by the `window`.
    """
    if not (video.moving.any() and (trust := (evidence := Evidence(video)).trust())):
        return None
    layers, blur, colors = evidence.layers, evidence.blur, list(map(padded, cv2.split(rgb)))
    sharp, weights = _sharp_luminance(layers, blur, noise)
    changes = color_changes(layers, blur, weights, colors, sharp, luminance)

    away = cv2.distanceTransform((~video.moving).view(np.uint8), cv2.DIST_L2, 3)
    share = doubled((2 - away * np.float32(4 / _REACH)).clip(0, 1) * np.float32(trust))
    share *= padded(window)
    for change, color in zip(changes, colors, strict=True):
        np.multiply(np.maximum(change, np.minimum(-color, 0)), share, out=change)
    return np.asarray(cv2.merge(changes))[: rgb.shape[0], : rgb.shape[1]]


def _sharp_luminance(
    layers: Layers, blur: LayeredBlur, noise: tuple[float, float]
) -> tuple[Floats, Weights]:
    """Plus `DARK`, and the weights that gave it."""
    video, picture, blurred = layers.video, layers.picture, layers.video.blurred
    error = _MODEL_ERROR + _UNEVEN_ERROR * layers.unevenness()
    variance = np.square(error * blurred) + np.square(_OUTLINE_ERROR * blur.mixing)
    variance += max(noise[0], _shot_noise(blurred)) * blurred + noise[1] ** 2
    # Where no motion was found, the frame is as wrong as the events say.
    variance += np.square(smooth(layers.still * (np.exp(picture) - blurred), 1))
    precision = np.square(np.square(np.square(blur.covered))) / variance
    held = 0.125 + layers.still  # how firmly a pixel keeps its value where no sample lands
    for rounds in _ROUNDS:
        sums, fits = layers.gathered(video.samples, picture, only=video.greens, fine=True)
        fits = np.minimum(fits, 1 - layers.steady)
        if video.greens is not None:  # red and blue sites would leave dots along coloured edges
            sums, fits = 2 * sums, 2 * fits
        errors, support = cv2.split(smooth(sums, 0.4))
        support, sharp = support + held, np.exp(picture)
        # A pixel that saw what no layer explains is no blur of the picture.
        explained = video.halved(fits + layers.steady, max(0.54 * video.pitch, 1.5))
        explained = doubled(np.square(np.square(explained)))
        unaided = _USABLE / (_USABLE + explained * precision * np.square(blurred))
        relative = 1 / np.square(smooth(sharp, 0.7))
        smoothness = relative * (1 + unaided)
        across, down = (  # total variation, which keeps edges and holds back ringing
            smoothness / (np.abs(cv2.filter2D(picture, -1, taps, anchor=(0, 0))) + 0.03)
            for taps in _DIFFERENCES
        )
        weights = Weights(explained * precision, _EVENT_WEIGHT * support * relative, across, down)
        deconvolution = Deconvolution(blur, weights, layers.still)
        sharp = deconvolution.refined(sharp, blurred, sharp * np.exp(errors / support), rounds)
        picture = np.log(np.maximum(sharp, DARK / 2))

    # Grain that no motion could leave belongs to the pixel, and stays where it is.
    grain = (1 - blur(sharp) / blurred) * explained * blur.covered
    picture += 0.7 * (grain - smooth(grain, 1)).clip(-0.3, 0.3)
    if video.greens is None:
        # Real motion is not quite what was found: the wanted instant has a last word.
        own = video.samples.changes[:, -1] + video.samples.base - video.at_sites(picture)
        picture += 0.3 * video.spread(own)
    return np.exp(_without_grid(picture, video, unaided)), weights


def _shot_noise(blurred: Floats) -> float:
    """A blurred frame's finest detail is all noise. The filter's gain is 6."""
    grain = cv2.sepFilter2D(blurred, -1, _BEND, _BEND)[::5, ::5] / np.sqrt(blurred[::5, ::5])
    return float(np.median(np.abs(grain)) / (6 * 0.675)) ** 2


def _without_grid(picture: Floats, video: SiteVideo, unaided: Floats) -> Floats:
    """Smooths away as much detail as the sites' unequal thresholds could have made up.

    That shows as dots beside a moving object, where the frame is of little help.
    """
    changes = doubled(video.halved(np.abs(video.samples.changes[:, -1]), 2.5))
    doubt, sigma = np.square(_SITE_ERROR * changes) * unaided, 0.55 * video.pitch
    mean = smooth(picture, sigma)
    variance = np.maximum(smooth(np.square(picture), sigma) - np.square(mean), 1e-6)
    return np.asarray(picture + (mean - picture) * doubt / (doubt + variance))
