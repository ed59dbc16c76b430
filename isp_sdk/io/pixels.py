"""A frame's samples as a viewer should get them: upright, with square pixels, in a given type."""

from dataclasses import replace
from typing import Any

import cv2
import numpy as np
from numpy.typing import DTypeLike, NDArray

from isp_sdk.color.codes import as_floats, quantise
from isp_sdk.color.transfer import srgb_encode
from isp_sdk.core.errors import ConfigError
from isp_sdk.core.frame import Domain, Frame
from isp_sdk.core.geometry import upright
from isp_sdk.kernels.simd import kernel


def picture_pixels(frame: Frame, dtype: DTypeLike) -> NDArray[Any]:
    """H × W × 3. Integers are always gamma-encoded; floats are the samples as they are."""
    if frame.domain.is_mosaic or frame.metadata.levels:
        raise ConfigError(
            f"the result is {frame.domain.value}, not a picture. "
            "Write it as .dng or .npy, or use a pipeline that develops it."
        )
    samples = frame._compact().samples
    stretched = replace(frame.metadata, crop=None).framing(samples.shape[:2]).stretched_shape
    if stretched != samples.shape[:2]:
        samples = cv2.resize(samples, stretched[::-1], interpolation=cv2.INTER_CUBIC)
    if np.dtype(dtype).kind == "f":
        return np.ascontiguousarray(upright(as_floats(samples), frame.metadata.orientation))
    codes = np.empty(samples.shape, dtype)
    quantise(codes, samples if frame.domain is Domain.DISPLAY else srgb_encode(samples))
    return np.ascontiguousarray(upright(codes, frame.metadata.orientation))


@kernel
def write_nv12(rgb: NDArray[np.uint8], out: NDArray[np.uint8]) -> None:
    """BT.709 in limited range, as encoders assume for HD. Chroma is the mean of four pixels.

    Kernels check no bounds: `out` must be (H × 3/2, W), with H and W even.
    """
    height, width, _ = rgb.shape
    for top in range(0, height, 2):
        for left in range(0, width, 2):
            blue_difference = red_difference = 0.0
            for y in range(top, top + 2):
                for x in range(left, left + 2):
                    luma = 0.2126 * rgb[y, x, 0] + 0.7152 * rgb[y, x, 1] + 0.0722 * rgb[y, x, 2]
                    out[y, x] = np.int32(16.5 + luma * (219 / 255))
                    blue_difference += rgb[y, x, 2] - luma
                    red_difference += rgb[y, x, 0] - luma
            out[height + top // 2, left] = np.int32(
                128.5 + blue_difference * (224 / 255 / 1.8556 / 4)
            )
            out[height + top // 2, left + 1] = np.int32(
                128.5 + red_difference * (224 / 255 / 1.5748 / 4)
            )
