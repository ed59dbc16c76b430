"""A whole burst's merge, from arrays alone."""

from collections.abc import Iterable
from functools import partial

import cv2
import numpy as np
from numpy.typing import NDArray

from isp_sdk.core.cfa import CFA
from isp_sdk.core.geometry import Rect
from isp_sdk.filters.borders import Floats
from isp_sdk.filters.demosaicing.linear import demosaic_linearly, fill_linearly
from isp_sdk.filters.merging.alignment import align, grey_of, pyramid_of
from isp_sdk.filters.merging.cells import CellNoise
from isp_sdk.filters.merging.merge import INTERPOLATED, Merge
from isp_sdk.filters.merging.merged import Merged
from isp_sdk.kernels.bands import joined

Values = NDArray[np.floating]

# The noise in a linear picture's fine brightness and colour, over that of the samples.
_NOISE_IN_BRIGHTNESS, _NOISE_IN_COLOR = 0.5, 4.0


def merge_burst(
    reference: Floats,
    others: Iterable[Floats],
    cfa: CFA,
    shot: Values,
    read: Values,
    picture: Floats | None = None,
) -> tuple[Floats, Merged]:
    """The merged mosaic, with its event sites filled, and what goes with it.

    The mosaics are linear, balanced and of one exposure. They are not changed, and their event
    sites are not read. Their variance is `shot` × signal + `read`², for red, green and blue.
    `picture` is the reference's, H × W × 3. A network's gives a better merge than the default.
    """

    def filled(mosaic: Floats) -> Floats:
        mosaic = np.array(mosaic, np.float32, order="C")
        if cfa.events:
            fill_linearly(mosaic, cfa)
        return mosaic

    reference, noise = filled(reference), CellNoise.of(shot, read)
    bounds, pyramid = Rect(0, 0, *reference.shape), pyramid_of(grey_of(reference, cfa))
    merge = Merge(reference, cfa, noise, bounds, bounds)
    if picture is None:
        merge.start_from([rough_picture(reference, cfa, shot, read)], INTERPOLATED)
    else:
        merge.start_from([picture])
    for other in map(filled, others):
        alignment = align(pyramid, pyramid_of(grey_of(other, cfa)))
        motion = alignment.motion(cfa, float(shot.mean()), float(read.mean()))
        merge.add_frame(partial(_part, other), motion, 1, noise)
    mosaic, frames = merge.mosaic()
    return mosaic, merge.merged(frames)


def foot_for(shot: Values, read: Values) -> np.float32:
    """What lifts the noise below black onto the gamma curve, on which colours are interpolated."""
    return np.float32(2.5 * read.max() + 1.2 * shot.max())


def rough_picture(mosaic: Floats, cfa: CFA, shot: Values, read: Values) -> Floats:
    """Demosaiced linearly, and smoothed where its detail is no more than noise."""
    foot = foot_for(shot, read)
    pixels = joined(demosaic_linearly(mosaic + foot, cfa, camera=True), len(mosaic)) - foot
    smooth = cv2.GaussianBlur(pixels, (9, 9), 1.5)
    grey = np.full(3, 1 / 3, np.float32)
    brightness = (detail := pixels - smooth) @ grey
    variance = smooth.clip(0) @ (grey * np.float32(shot)) + np.float32(np.mean(read**2))
    noise = variance / (cv2.GaussianBlur(brightness**2, (9, 9), 2) + 1e-20)
    kept, color = ((1 - n * noise).clip(0) for n in (_NOISE_IN_BRIGHTNESS, _NOISE_IN_COLOR))
    return np.asarray(smooth + detail * color[..., None] + (brightness * (kept - color))[..., None])


def _part(mosaic: Floats, region: Rect) -> Floats:
    return mosaic[region.slices()]
