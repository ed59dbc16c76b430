"""The sRGB transfer function, continued below 0 and above 1 so that nothing is clipped.

Reference: `tests/references/color/transfer.py`.
"""

import numpy as np
from numpy.typing import NDArray

from isp_sdk.kernels.simd import LANES, Vector, exp, helper, if_at_least, kernel, log, maximum
from isp_sdk.kernels.spans import load_span, store_span

Floats = NDArray[np.float32]


@helper
def encoded(linear: Vector) -> Vector:
    """Every lane computes both branches, so the logarithm's operand is kept above 0."""
    curved = exp(log(maximum(linear, 0.003)) * (1 / 2.4)) * 1.055 - 0.055
    return if_at_least(linear, 0.0031308, curved, linear * 12.92)


@helper
def decoded(code: Vector) -> Vector:
    curved = exp(log((maximum(code, 0.04) + 0.055) * (1 / 1.055)) * 2.4)
    return if_at_least(code, 0.04045, curved, code * (1 / 12.92))


def srgb_encode(linear: Floats, out: Floats | None = None) -> Floats:
    """From linear light to sRGB, both with white at 1. `out` is C-contiguous, and may be the input.

    >>> round(float(srgb_encode(np.float32([0.18]))[0]), 3)
    0.461
    """
    return _transfer(linear, out, encode=True)


def srgb_decode(encoded: Floats, out: Floats | None = None) -> Floats:
    """The inverse of `srgb_encode`."""
    return _transfer(encoded, out, encode=False)


def _transfer(values: Floats, out: Floats | None, encode: bool) -> Floats:
    out = np.empty(values.shape, np.float32) if out is None else out
    _transfer_spans(np.require(values, np.float32, ["C", "W"]).reshape(-1), out.reshape(-1), encode)
    return out


@kernel
def _transfer_spans(source: Floats, target: Floats, encode: bool) -> None:
    for start in range(0, source.size, LANES):
        x = load_span(source, start)
        store_span(target, start, encoded(x) if encode else decoded(x))
