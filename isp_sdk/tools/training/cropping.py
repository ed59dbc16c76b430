"""Random squares of a photo, varied enough that a long run can't learn them by heart."""

import cv2
import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

_RESAMPLED_SHARE = 0.4
_LONGEST_STEP = 1.3  # in the photo's pixels. Lanczos's kernel aliases at longer ones
_TILT = 0.05  # radians, so that buildings stay upright
_RECOLORED_SHARE = 0.15


def random_square(photo: NDArray[np.uint8], side: int, random: Generator) -> NDArray[np.uint8]:
    """The photo is mirrored beyond its edges, so that they are seen as often as its middle."""
    steps = np.diag(random.choice([-1.0, 1.0], 2))[random.permutation(2)]
    interpolation = cv2.INTER_NEAREST
    if random.random() < _RESAMPLED_SHARE:  # fine patterns then meet the mosaic at other periods
        stretch = np.diag(random.uniform(1, _LONGEST_STEP, 2))
        steps = steps @ (stretch + random.normal(0, _TILT) * np.array([[0, 1], [-1, 0]]))
        interpolation = cv2.INTER_LANCZOS4
    corner = random.integers(photo.shape[1::-1]) - steps.sum(axis=1) * (side // 2)
    square = cv2.warpAffine(
        photo,
        np.column_stack([steps, corner]),
        (side, side),
        flags=interpolation | cv2.WARP_INVERSE_MAP,
        borderMode=cv2.BORDER_REFLECT_101,
    )
    channels = random.permutation(3) if random.random() < _RECOLORED_SHARE else slice(None)
    return np.ascontiguousarray(square[..., channels], np.uint8)
