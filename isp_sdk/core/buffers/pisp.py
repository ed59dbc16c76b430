"""Decodes the Raspberry Pi 5's compressed raw, PiSP mode 1.

Eight pixels take two little-endian 32-bit words: the even pixels, then the odd ones. A word's two
lowest bits pick a quantiser, and the rest hold four levels of it. The scheme is described in the
Linux kernel's pixfmt-srggb8-pisp-comp.rst.
"""

import numpy as np
from numpy.typing import NDArray

Integers = NDArray[np.int64]

OFFSET = 2048
"""Taken off before compressing. It is not in the data; libcamera always uses this one."""

_LEVELS = np.arange(1024)
_CODES = (
    (
        np.stack(
            [
                np.maximum(16 * _LEVELS, 32 * (_LEVELS - 160)),
                64 * _LEVELS,
                128 * _LEVELS,
                np.maximum(256 * _LEVELS, 512 * (_LEVELS - 47)),
            ]
        )
        + OFFSET
    )
    .clip(max=65535)
    .astype(np.uint16)
)
"""The 16-bit code of each quantiser's levels. The first and last double their step part way."""


def decode_groups(groups: NDArray[np.uint8]) -> NDArray[np.uint16]:
    """From (rows, groups, 8 bytes) to (rows, groups, 8 pixels).

    >>> word = (1 | 100 << 2 | 66 << 11 | 60 << 18 | 70 << 25).to_bytes(4, "little")
    >>> decode_groups(np.frombuffer(word * 2, np.uint8).reshape(1, 1, 8))[0, 0, ::2].tolist()
    [8192, 8448, 8576, 8960]
    """
    words = np.ascontiguousarray(groups).view("<u4").astype(np.int64)
    quantiser = words & 3
    levels = np.where(quantiser == 3, _paired_levels(words), _delta_levels(words, quantiser))
    codes: NDArray[np.uint16] = _CODES[quantiser, levels]
    return np.moveaxis(codes, 0, 2).reshape(groups.shape)


def _delta_levels(words: Integers, quantiser: Integers) -> Integers:
    """9 bits hold the lower inner pixel, 7 the inner two's difference, and 7 each outer one."""
    lower, difference = words >> 2 & 511, (words >> 11 & 127) - 64
    second, third = lower + np.maximum(-difference, 0), lower + np.maximum(difference, 0)
    # Quantiser 2 ends at level 511, so near it the 7-bit fields count from a fixed 384.
    highest_base = np.where(quantiser == 2, 384, 1023)
    near_top = lower >= highest_base
    second, third = np.where(near_top, lower, second), np.where(near_top, 448 + difference, third)
    first = np.clip(second - 64, 0, highest_base) + (words >> 18 & 127)
    fourth = np.clip(third - 64, 0, highest_base) + (words >> 25)
    return np.stack([first, second, third, fourth])


def _paired_levels(words: Integers) -> Integers:
    """Two pixels of 176 levels share 15 bits: the first's low 4 bits, then a number in base 176."""
    levels = []
    for pair in (words >> 2 & 32767, words >> 17):
        high, other = np.divmod(pair >> 4, 176)
        levels += [high << 4 | pair & 15, other]
    return np.stack(levels)
