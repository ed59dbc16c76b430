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
