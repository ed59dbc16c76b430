"""The whole frame, as the global encoder sees it."""

import cv2
import numpy as np

from isp_sdk.color.transfer import srgb_encode
from isp_sdk.core.cfa import CFA
from isp_sdk.filters.borders import Floats, extend
from isp_sdk.network.architecture import THUMBNAIL_SIDE


def shrunk(picture: Floats) -> Floats:
    """A square, whatever the picture's shape."""
    size = (THUMBNAIL_SIDE, THUMBNAIL_SIDE)
    return np.asarray(cv2.resize(picture, size, interpolation=cv2.INTER_AREA), np.float32)


def thumbnail_of(mosaic: Floats, cfa: CFA) -> Floats:
    below, right = (max(step - size, 0) for size, step in zip(mosaic.shape, cfa.shape, strict=True))
    whole_tiles = extend(mosaic, cfa, cfa.shape, ((0, below), (0, right)))
    return shrunk(srgb_encode(tile_colours(whole_tiles, cfa)))


def tile_colours(mosaic: Floats, cfa: CFA) -> Floats:
    """(rows, columns, 3), a pixel for each tile, with the event sites left out."""
    height, width = cfa.shape
    rows, columns = mosaic.shape[0] // height, mosaic.shape[1] // width
    tiles = mosaic[: rows * height, : columns * width].reshape(rows, height, columns, width)
    counted = (
        np.eye(3, dtype=np.float32)[cfa.colours(height, width)]
        * ~cfa.holes(height, width)[..., None]
    )
    return np.asarray(np.einsum("iyjx,yxc->ijc", tiles, counted / counted.sum(axis=(0, 1))))
