"""The nodes of `filters.demosaicing.linear`: least-squares filters, on gamma-encoded samples."""

import numpy as np

from isp_sdk.core.cfa import CFA
from isp_sdk.core.errors import ConfigError
from isp_sdk.filters.demosaicing.linear import block_shape, demosaicing_filter, filling_filter
from isp_sdk.filters.demosaicing.wiener import MAX_REACH
from isp_sdk.graph.operators import to_pixels
from isp_sdk.graph.pictures import block_kernel, filtered_blocks, srgb_decoded, srgb_encoded
from isp_sdk.graph.step import GraphStep
from isp_sdk.graph.tensor import Array, Tensor


def demosaiced_linearly(mosaic: Tensor, cfa: CFA, camera: bool) -> GraphStep:
    codes = _filtered(srgb_encoded(mosaic), cfa, block_kernel(demosaicing_filter(cfa, camera)))
    return GraphStep(
        srgb_decoded(codes), halo=MAX_REACH, alignment=block_side(cfa), refills_holes=True
    )


def filled_linearly(mosaic: Tensor, cfa: CFA) -> GraphStep:
    side = block_side(cfa)
    filled = mosaic.graph.part(_filled, mosaic.shape, mosaic, cfa)
    return GraphStep(filled, halo=MAX_REACH + side, alignment=side)


def _filled(mosaic: Tensor, cfa: CFA) -> Tensor:
    return srgb_decoded(filled_codes(srgb_encoded(mosaic), cfa))


def filled_codes(codes: Tensor, cfa: CFA) -> Tensor:
    """Of gamma-encoded samples. It is one filter, which passes the measured samples through."""
    side = block_side(cfa)
    kernel = np.pad(
        np.eye(side**2).reshape(-1, 1, side, side), [(0, 0)] * 2 + [(MAX_REACH,) * 2] * 2
    )
    kernel[cfa.holes(side, side).ravel()] = block_kernel(filling_filter(cfa))
    return _filtered(codes, cfa, kernel)


def _filtered(codes: Tensor, cfa: CFA, kernel: Array) -> Tensor:
    side, (height, width) = block_side(cfa), codes.shape[2:]
    return to_pixels(filtered_blocks(codes, cfa, kernel, side), side)[:, :, :height, :width]


def block_side(cfa: CFA) -> int:
    height, width = block_shape(cfa)
    if height != width:
        raise ConfigError(
            f"the pattern {cfa} has no graph, as its tile is not square. Use isp run."
        )
    return height
