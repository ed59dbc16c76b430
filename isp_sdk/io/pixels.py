"""A frame's samples as a viewer should get them: upright, with square pixels, in a given type."""

from typing import Any

import cv2
import numpy as np
from numpy.typing import DTypeLike, NDArray

from isp_sdk.color.transfer import srgb_encode
from isp_sdk.errors import ConfigError
from isp_sdk.frame import Domain, Frame
from isp_sdk.geometry import upright
from isp_sdk.simd import kernel


def picture_pixels(frame: Frame, dtype: DTypeLike) -> NDArray[Any]:
    """H × W × 3. Integers are always gamma-encoded; floats are the samples as they are."""
    if frame.domain.is_mosaic or frame.metadata.levels:
        raise ConfigError(
            f"the result is {frame.domain.value}, not a picture. "
            "Write it as .dng or .npy, or use a pipeline that develops it."
        )
    samples, aspect = frame.samples, frame.metadata.pixel_aspect
    if abs(aspect - 1) > 1e-3:
        size = (
            round(samples.shape[1] * max(aspect, 1)),
            round(samples.shape[0] * max(1 / aspect, 1)),
        )
        samples = cv2.resize(samples, size, interpolation=cv2.INTER_CUBIC)
    if np.dtype(dtype).kind != "f":
        codes = np.empty(samples.shape, dtype)
        largest = np.float32(np.iinfo(codes.dtype).max)
        for line, target in zip(samples, codes, strict=True):
            encoded = line if frame.domain is Domain.DISPLAY else srgb_encode(line)
            _quantise(encoded.reshape(-1), largest, target.reshape(-1))
        samples = codes
    return np.ascontiguousarray(upright(samples, frame.metadata.orientation))


@kernel
def _quantise(values: NDArray[np.float32], largest: np.float32, out: NDArray[Any]) -> None:
    for index in range(len(values)):
        scaled = values[index] * largest + np.float32(0.5)
        out[index] = np.int32(min(scaled, largest) if scaled > 0 else np.float32(0))
