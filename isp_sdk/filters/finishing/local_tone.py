"""Lifts the dark regions of a scene of high contrast, and holds back the bright ones.

Brightness is in stops. One curve for the whole frame gives each brightness a gain, and is flattest
where the scene has least (after Ward Larson et al., 1997). A pixel takes the gain of its region:
its own brightness, held between the darkest and the brightest of the cells around it. Texture goes
beyond those, and keeps its contrast. An edge lies between them, so it gets no halo.

The functions that measure take NumPy's arrays or a graph's tensors. The kernel's reference is
`tests/references/filters/finishing/local_tone.py`.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import cv2
import numpy as np

from isp_sdk.core.frame import Samples
from isp_sdk.filters.finishing.gain_table import between
from isp_sdk.filters.finishing.quantile import quantile
from isp_sdk.kernels.simd import LANES, exp, kernel, log, maximum, minimum
from isp_sdk.kernels.spans import load_rgb, load_span, store_rgb, store_span

Function = Callable[[Any], Any]

HALF_LUMA = 0.1063, 0.3576, 0.0361
"""The largest colour is the other half of brightness, so that a deep blue is not lifted too far."""
DEPTH, LEVELS_PER_STOP = 20, 2
LEVELS = np.arange(-DEPTH * LEVELS_PER_STOP, 1) / LEVELS_PER_STOP
"""Of the curve, against the samples' white."""
MOST_CELLS = 128
"""Of the scene, along its longer side."""
LARGEST_DETAIL = 2.5
"""Past it, a twig against the sky is compressed as its tree is."""
EMPHASIS = 0.05
"""Of detail, for each stop that the curve has fallen: the tone curve flattens bright regions."""
LEAST_GAIN, MOST_GAIN = 0.5, -0.8
"""Times the brightness. So the gain ends at 1, and what is blown stays white."""

_BLURS, _DETAIL_BY_BLUR = (3, 9), 0.7  # in cells, and how far each may narrow the bounds
_ORDINARY_RANGE = 5.0  # from a scene's darkest third to its brightest tenth
_KEPT_RANGE, _LEAST_SLOPE = 0.2, 0.08
_SPREAD, _POPULOUS = 0.6, 0.08  # the histogram's blur, and the share in it that earns half a slope
_HOLD = 0.25  # of the lift, at most
_ALWAYS_SAFE = 3.0  # a lift, whatever the noise
_LARGEST_CHANGE = 0.125  # from one frame to the next
# The rest are on the scale of the exposed picture, where 18% grey is at -2.5.
_OPEN_SHADOW = -3.8  # of a darkest third
_BRIGHTEST, _DIM, _UNDEREXPOSED = -1.0, -2.0, -3.0  # of a brightest tenth
_VISIBLE_NOISE = -6.0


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


def brightness(pixels: Samples) -> Samples:
    """Stops under white, of linear RGB with white at 1.

    >>> brightness(np.float32([[1, 1, 1], [0.25, 0.25, 0.25], [-1, -1, -1]])).round(3).tolist()
    [0.0, -2.0, -20.0]
    """
    largest = np.maximum(np.maximum(pixels[..., 0], pixels[..., 1]), pixels[..., 2])
    light = pixels @ HALF_LUMA + largest / 2
    return np.asarray(np.log2(light.clip(2.0**-DEPTH, 1)), np.float32)


def needed_tone(scene: Any, amount: float, scale: Scale, log2: Function) -> Any:
    """In stops: how much the whole is brightened, and then each of the `LEVELS`.

    `scene` is the cells' `brightness`.

    >>> room = np.repeat([[-10.0, -2.0]], 50, axis=1)
    >>> brightening, curve = needed_tone(room, 0.8, Scale(0, 0, -20, 0), np.log2)
    >>> brightening.item(), np.interp([-12, -2], LEVELS, curve).round().tolist()
    (0.0, [6.0, 0.0])
    """
    scene = scene[::2, ::2].reshape(1, -1)
    dark, bright = _ends(scene, scale.noise, log2)
    brightening = (_DIM - scale.white - bright).clip(0, scale.hdr)
    white = scale.white + brightening
    # The user's exposure comes on top, but for what only makes up for an underexposed capture.
    white = white + _smaller(_UNDEREXPOSED - white - bright, scale.asked).clip(0)
    shadow, span = dark + white, (bright - dark).clip(1)
    wanted = _smaller((span - _ORDINARY_RANGE).clip(0) ** 2, 1.25 * (_OPEN_SHADOW - shadow))
    fitting = _BRIGHTEST - _KEPT_RANGE * span - shadow
    clean = (_VISIBLE_NOISE - scale.noise - white).clip(_ALWAYS_SAFE)
    lift = _smaller(_smaller(amount * wanted, fitting), clean).clip(0)
    hold = _smaller((bright + white - _BRIGHTEST).clip(0), _HOLD * lift)
    fall = _smaller(lift + hold, (1 - _KEPT_RANGE) * span)
    return brightening, lift - fall * _shares_of_fall(scene, dark, span, fall)


def eased(wanted: Any, last: Any, keep: float) -> Any:
    """A stream's next value, which follows a change of scene too slowly to be seen pumping."""
    return last + ((wanted - last) * (1 - keep)).clip(-_LARGEST_CHANGE, _LARGEST_CHANGE)


def _ends(scene: Any, noise: Any, log2: Function) -> tuple[Any, Any]:
    """The mean of the darkest third, and the mean light of the brightest tenth."""
    # What lies two stops under the noise is black, and holds nothing to lift.
    lit = _smaller(scene - noise + 2, scene + DEPTH).clip(1e-4, 1)
    lit = lit / lit.mean(1)
    third = quantile(scene, lit, 1 / 3, (-DEPTH, 0), 12)
    dark = third - 3 * ((third - scene).clip(0) * lit).mean(1)
    tenth = quantile(scene, 1, 0.9, (-DEPTH, 0), 12)
    bright = tenth + log2(1 + (10 * (2.0 ** (scene - tenth).clip(0, 12) - 1)).mean(1))
    return dark.reshape(1), bright.reshape(1)


def _shares_of_fall(scene: Any, dark: Any, span: Any, fall: Any) -> Any:
    """For each level, from 0 at `dark` to 1 a `span` above it."""
    middles = (LEVELS[1:] + LEVELS[:-1]) / 2
    near = (math.e ** (-0.5 * ((scene - middles[:, None]) / _SPREAD).clip(-5, 5) ** 2)).mean(1)
    populous = (near / (near + _POPULOUS)).reshape(1, -1)
    passed = _smaller(LEVELS - dark, span).clip(0).reshape(1, -1)
    widths, ones = passed[:, 1:] - passed[:, :-1], np.ones((len(middles), 1))
    spare = (1 - _LEAST_SLOPE) * span - fall
    slopes = (spare / ((populous * widths) @ ones).clip(1e-3)).clip(0, 1) * populous
    fallen = ((1 - slopes) * widths) @ np.triu(np.ones((len(middles), len(LEVELS))), 1)
    return (fallen / fallen[:, -1:].clip(1e-3)).reshape(-1)


def _smaller(first: Any, second: Any) -> Any:
    return first - (first - second).clip(0)


def region_bounds(scene: Any, log2: Function, largest_around: Callable[[Any, int], Any]) -> Any:
    """At each corner of the cells, the darkest and the brightest that count as a region there.

    Blurred copies narrow them, so that coarser texture keeps some of its contrast too.
    """

    def ends(cells: Any, blur: int) -> tuple[Any, Any]:
        reach = 2 + blur // 2  # the least that finds an unmixed cell on both sides of an edge
        return -largest_around(-cells, reach), largest_around(cells, reach)

    bounds, roots = ends(scene, 1), 2.0 ** (scene * 0.5)  # roots of light, which float16 can hold
    for blur in _BLURS:
        down, across = (_box(size, blur) for size in scene.shape)
        low, high = ends(2 * log2(down @ roots @ across.T), blur)
        moves = ((low - end).clip(0) + (high - end).clip(-DEPTH, 0) for end in bounds)
        first, second = (move.clip(-_DETAIL_BY_BLUR, _DETAIL_BY_BLUR) for move in moves)
        bounds = bounds[0] + first, bounds[1] + second
    return bounds


def largest_around(cells: Samples, reach: int) -> Samples:
    """For each corner, of the cells that lie within `reach` of it."""
    window = np.ones((2 * reach, 2 * reach), np.uint8)
    return np.asarray(cv2.dilate(np.pad(cells, (0, 1), "edge"), window))


def _box(size: int, width: int) -> Any:
    near = abs(np.arange(size) - np.arange(size)[:, None]) <= width // 2
    return near / near.sum(axis=1, keepdims=True)


@kernel
def apply_curve(
    pixels: Samples,
    curve: Samples,
    bounds: Samples,
    rows: Samples,
    columns: Samples,
    lines: Samples,
    gains: Samples,
) -> None:
    """In place, and fills `gains`. `rows` and `columns` are the pixels' places among the corners.

    `lines` is room for two rows of pixels, and for one of `bounds` in the third.
    """
    levels, stops, corners = lines[0][: len(columns)], lines[1][: len(columns)], lines[2]
    detail, depth = np.float32(LARGEST_DETAIL), np.float32(DEPTH)
    for y in range(len(pixels)):
        line = pixels[y]
        for x in range(0, len(columns), LANES):
            red, green, blue = load_rgb(line, 3 * x)
            light = red * HALF_LUMA[0] + green * HALF_LUMA[1] + blue * HALF_LUMA[2]
            light = light + maximum(maximum(red, green), blue) * 0.5
            light = minimum(maximum(light, 2.0**-DEPTH), 1.0)  # NaN becomes the darkest
            store_span(levels, x, log(light) * (1 / math.log(2)))
        top, bottom, down = between(rows[y], len(bounds))
        for node in range(bounds.shape[1]):
            for end in range(2):
                above = bounds[top, node, end]
                corners[2 * node + end] = above + down * (bounds[bottom, node, end] - above)
        for x in range(len(columns)):
            left, right, across = between(columns[x], bounds.shape[1])
            first, second, one = left + left, right + right, np.uintp(1)
            low = corners[first] + across * (corners[second] - corners[first])
            high = corners[first + one] + across * (corners[second + one] - corners[first + one])
            own = levels[x]
            region = min(max(own, min(low, own + detail)), max(high, own - detail))
            lower, upper, up = between((region + depth) * np.float32(LEVELS_PER_STOP), len(curve))
            lift = curve[lower] + up * (curve[upper] - curve[lower])
            stops[x] = lift + np.float32(EMPHASIS) * (curve[0] - lift) * (own - region)
        for x in range(0, len(columns), LANES):
            level = load_span(levels, x)
            held = minimum(maximum(load_span(stops, x), level * LEAST_GAIN), level * MOST_GAIN)
            gain = exp(held * math.log(2))
            red, green, blue = load_rgb(line, 3 * x)
            store_rgb(line, 3 * x, red * gain, green * gain, blue * gain)
            store_span(gains[y], x, gain)
