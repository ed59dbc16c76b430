"""The nodes of `filters.flaws.highlights`."""

from collections.abc import Sequence
from itertools import product

import numpy as np

from isp_sdk.core.cfa import CFA
from isp_sdk.filters.demosaicing.linear import demosaicing_filter
from isp_sdk.filters.demosaicing.wiener import MAX_REACH
from isp_sdk.filters.flaws.highlights import CLIPPED, QUAD_BLUR, ROUNDS, TRUSTED, Method
from isp_sdk.graph.linear import block_side
from isp_sdk.graph.operators import by_channel, concatenate, convolve, to_blocks, to_pixels
from isp_sdk.graph.pictures import block_kernel, extended
from isp_sdk.graph.planes import channels, edged, least, most
from isp_sdk.graph.tensor import Array, Tensor, Value


def rebuilt_pixels(pixels: Tensor, limits: Tensor, method: Method) -> Tensor:
    """`limits` is for each colour: of every pixel, or one for all."""
    red, green, blue = colors = channels(pixels)
    peak, share, rise = _rebuilding(colors, channels(limits), method)
    raised = concatenate([red, green + rise, blue])
    freedom = 1 if method == "roll_off" else _doubt(pixels / limits)
    return raised + (peak - raised) * (share * freedom)


def rebuilt_mosaic(
    mosaic: Tensor, cfa: CFA, own_limits: Tensor, limits: Tensor, method: Method
) -> Tensor:
    """`own_limits` is for the samples, and `limits` for each colour of each block, or one for all.

    A block's sites are channels here, so that a site's colour is a constant.
    """
    side, (height, width) = block_side(cfa), mosaic.shape[2:]
    measured = ~cfa.holes(side, side)
    masks = [by_channel(1.0 * ((cfa.colours(side, side) == c) & measured)) for c in range(3)]
    margins = (0, -height % side), (0, -width % side)
    stored, freedom = (
        to_blocks(extended(planes, cfa, (side, side), margins), side)
        for planes in (mosaic, _doubt(mosaic / own_limits))
    )
    freedom, kernel = freedom * sum(masks), _estimator(cfa, side, smooth=method != "clipped")
    current = stored
    for _ in range(ROUNDS):
        estimate = convolve(edged(current, 1, 1), kernel)
        colors = [estimate[:, c * side**2 : (c + 1) * side**2] for c in range(3)]
        if current is not stored:
            undone = stored - current
            colors = [color + undone * mask for color, mask in zip(colors, masks, strict=True)]
        peak, share, rise = _rebuilding(colors, channels(limits), method)
        raised = stored + rise * masks[1]
        current = raised + (peak - raised) * (share * freedom)
    return to_pixels(current, side)[:, :, :height, :width]


def _estimator(cfa: CFA, side: int, smooth: bool) -> Array:
    """From 3 × 3 blocks, each colour at each site of the middle one. Its own is its sample.

    The few faint taps that lie further out move to the same site of the nearest block.
    """
    linear = block_kernel(demosaicing_filter(cfa, True))
    size, blur = linear.shape[2], QUAD_BLUR if smooth else np.ones(1)
    linear, offsets = linear.reshape(side, side, 3, size, size), np.arange(size) - MAX_REACH
    kernel, reach = np.zeros((3, side, side, side, side, 3, 3)), len(blur) // 2
    for y, x, down, across in product(range(side), range(side), *[range(len(blur))] * 2):
        (row, column), site = np.divmod([y + down - reach, x + across - reach], side)
        blocks, sites = np.divmod(np.meshgrid(offsets, offsets, indexing="ij"), side)
        places = *sites, (blocks[0] + row).clip(-1, 1) + 1, (blocks[1] + column).clip(-1, 1) + 1
        for color in range(3):
            taps = blur[down] * blur[across] * linear[*site, color]
            np.add.at(kernel[color, y, x], places, taps)
    for (y, x), own in np.ndenumerate(cfa.colours(side, side)):
        kernel[:, y, x] -= kernel[own, y, x].copy()
        kernel[:, y, x, y, x, 1, 1] += 1
    return kernel.reshape(3 * side**2, side**2, 3, 3)


def _rebuilding(
    colors: Sequence[Tensor], limits: Sequence[Tensor], method: Method
) -> tuple[Tensor, Tensor, Tensor]:
    """The largest colour, the share of the way to it, and how much green rises first."""
    (red, green, blue), green_limit, peak = colors, limits[1], most(*colors)
    tops: Sequence[Value] = (
        limits if method == "green" else [least(peak, limit).clip(1e-3) for limit in limits]
    )
    whiteness = least(red / tops[0], green / tops[1], blue / tops[2])
    excess = (peak - least(*limits)).clip(0)
    spread = (peak - least(red, green, blue, green_limit)).clip(1e-3)
    share = (_weight(whiteness, method == "roll_off") * excess / spread).clip(0, 1)
    shortfall = ((red.clip(0) * blue).clip(0) ** 0.5 - most(green, green_limit)).clip(0)
    return peak, share, _weight(green / green_limit, method != "clipped") * shortfall


def _doubt(share: Tensor) -> Tensor:
    return ((share - TRUSTED) * (1 / (CLIPPED - TRUSTED))).clip(0, 1)


def _weight(share: Tensor, gradual: bool) -> Tensor:
    if not gradual:
        return _doubt(share)
    near = (share * (1 / CLIPPED)).clip(0, 1)
    return near * near * near
