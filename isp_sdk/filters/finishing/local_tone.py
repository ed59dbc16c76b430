"""Lifts the dark regions of a scene of high contrast, and holds back the bright ones.

Brightness is in stops. A pixel's gain depends on its region's brightness, which is its own less its
detail, so textures keep their contrast. Detail comes from an unnormalised bilateral filter (Aubry
et al., 2014): what differs much has no say, so a strong edge gets no halo, and a brighter pixel
always stays the brighter. The gains are tabulated on a coarse grid of place and brightness.

Each function takes NumPy's arrays or a graph's tensors.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from isp_sdk.core.framing import Shape
from isp_sdk.filters.finishing.gain_table import LEVELS_PER_STOP
from isp_sdk.filters.finishing.quantile import quantile

WEIGHTS = (0.1063, 0.3576, 0.0361, 0.0, 0.5)
"""Half luminance and half the largest colour, so that a deep blue is not lifted until it clips."""
DEPTH = 20
"""The grid's levels reach from this many stops under the samples' white up to that white."""
MOST_CELLS = 64
"""Of the scene, along its longer side."""

_LEVELS = np.arange(-DEPTH * LEVELS_PER_STOP, 1) / LEVELS_PER_STOP
_SPANS = 16  # between the grid's nodes, along the longer side
_LEAST_LIKENESS, _LIKENESS_BY_LIFT = 0.7, 0.22  # the filter's deviation in brightness
_MOST_COMPRESSION = 0.7  # past it, the filter would reverse gradients
_ORDINARY_RANGE = 5.0  # from a scene's darkest third to its brightest tenth
_ALWAYS_SAFE = 3.0  # a lift, whatever the noise
_LARGEST_CHANGE = 0.125  # from one frame to the next
# The rest are on the scale of the exposed picture, where 18% grey is at -2.5.
_OPEN_SHADOW, _UNCHANGED, _BRIGHTEST = -4.1, -1.5, -1.0
_DIM, _UNDEREXPOSED = -2.0, -3.0  # of a brightest tenth
_VISIBLE_NOISE = -6.5


class Scale(NamedTuple):
    """Where the samples stand, all in stops."""

    white: Any
    """Their white on the exposed scale, without `asked`."""
    asked: Any
    """The user's own exposure."""
    noise: Any
    """Their noise floor, against their white."""
    hdr: float
    """How far a dim scene may be brightened as a whole."""


def needed_tone(scene: Any, amount: float, scale: Scale, log2: Callable[[Any], Any]) -> list[Any]:
    """In stops: how much the whole is brightened, how much more its shadows, and where those lie.

    `scene` is each cell's brightness against the samples' white.

    >>> room = np.repeat([-10.0, -2.0], 50)
    >>> [round(x.item(), 1) for x in needed_tone(room, 0.8, Scale(0, 0, -20, 0), np.log2)]
    [0.0, 5.9, -10.0]
    """
    dark, bright = _ends(scene.reshape(1, -1), scale.noise, log2)
    brightening = (_DIM - scale.white - bright).clip(0, scale.hdr)
    white = scale.white + brightening
    # The user's exposure comes on top, but for what only makes up for an underexposed capture.
    white = white + _smaller(_UNDEREXPOSED - white - bright, scale.asked).clip(0)
    shadow, span = dark + white, bright - dark
    wanted = _smaller((span - _ORDINARY_RANGE).clip(0) ** 2, 1.25 * (_OPEN_SHADOW - shadow))
    fitting = _BRIGHTEST - (1 - _MOST_COMPRESSION) * span - shadow
    clean = (_VISIBLE_NOISE - scale.noise - white).clip(_ALWAYS_SAFE)
    return [brightening, _smaller(_smaller(amount * wanted, fitting), clean).clip(0), dark]


def eased(wanted: Any, last: Any, keep: float) -> Any:
    """A stream's next value, which follows a change of scene too slowly to be seen pumping."""
    return last + ((wanted - last) * (1 - keep)).clip(-_LARGEST_CHANGE, _LARGEST_CHANGE)


def gain_grid(scene: Any, white: Any, lift: Any, dark: Any) -> Any:
    """(rows, columns, levels), in stops. The outermost nodes lie on the scene's edges."""
    differences = _LEVELS - _LEVELS[:, None]
    likeness = (lift * _LIKENESS_BY_LIFT).clip(_LEAST_LIKENESS)
    pulls = differences * math.e ** (-0.5 * (differences / likeness) ** 2)
    region = _LEVELS - _local_histograms(scene) @ pulls
    compression = (lift / (_UNCHANGED - white - dark).clip(1)).clip(0, _MOST_COMPRESSION)
    stops = lift - compression * (region - dark).clip(0)
    # The gain ends at 1, so that what is blown stays white.
    return -_smaller(-_smaller(stops, -_MOST_COMPRESSION * _LEVELS), -0.5 * _LEVELS)


def grid_shape(scene: Shape) -> Shape:
    rows, columns = (max(round(_SPANS * side / max(scene)), 1) + 1 for side in scene)
    return rows, columns


def _ends(scene: Any, noise: Any, log2: Callable[[Any], Any]) -> tuple[Any, Any]:
    """The mean of the darkest third, and the mean light of the brightest tenth."""
    # What lies two stops under the noise is black, and holds nothing to lift.
    lit = _smaller(scene - noise + 2, scene + DEPTH).clip(1e-4, 1)
    lit = lit / lit.mean(1)
    third = quantile(scene, lit, 1 / 3, (-DEPTH, 0), 12)
    dark = third - 3 * ((third - scene).clip(0) * lit).mean(1)
    tenth = quantile(scene, 1, 0.9, (-DEPTH, 0), 12)
    bright = tenth + log2(1 + (10 * (2.0 ** (scene - tenth).clip(0, 12) - 1)).mean(1))
    return dark.reshape(1), bright.reshape(1)


def _local_histograms(scene: Any) -> Any:
    """(rows, columns, levels): each level's share of the scene around each node."""
    (height, width), (rows, columns) = scene.shape, grid_shape(scene.shape)
    counts = (1 - abs(scene.reshape(height, width, 1) - _LEVELS) * LEVELS_PER_STOP).clip(0)
    by_row = _nearness(rows, height) @ counts.reshape(height, -1)
    return _nearness(columns, width) @ by_row.reshape(rows, width, -1)


def _nearness(nodes: int, cells: int) -> Any:
    distances = (np.arange(cells) + 0.5) / cells * (nodes - 1) - np.arange(nodes)[:, None]
    weights = np.exp(-0.5 * distances**2)
    return weights / weights.sum(axis=1, keepdims=True)


def _smaller(first: Any, second: Any) -> Any:
    return first - (first - second).clip(0)
