"""The sRGB transfer function, continued below 0 and above 1 so that nothing is clipped."""

import numpy as np
from numpy.typing import NDArray

from isp_sdk.simd import LANES, exp, if_at_least, kernel, load, log, maximum, store

Floats = NDArray[np.float32]


def srgb_encode(linear: Floats, out: Floats | None = None) -> Floats:
    """`out` is C-contiguous, and may be the input itself."""
    return _transfer(linear, out, encode=True)


def srgb_decode(encoded: Floats, out: Floats | None = None) -> Floats:
    return _transfer(encoded, out, encode=False)


def _transfer(values: Floats, out: Floats | None, encode: bool) -> Floats:
    source = np.require(values, np.float32, ["C", "W"]).reshape(-1)
    out = np.empty(values.shape, np.float32) if out is None else out
    target = out.reshape(-1)
    whole = source.size - source.size % LANES
    tail = np.resize(source[whole:], LANES)
    _transfer_vectors(source[:whole], target[:whole], encode)
    _transfer_vectors(tail, tail, encode)
    target[whole:] = tail[: source.size - whole]
    return out


@kernel
def _transfer_vectors(source: Floats, target: Floats, encode: bool) -> None:
    for start in range(0, source.size, LANES):
        x = load(source, (start,))
        if encode:
            curved = exp(log(maximum(x, 0.003)) * (1 / 2.4)) * 1.055 - 0.055
            store(target, (start,), if_at_least(x, 0.0031308, curved, x * 12.92))
        else:
            curved = exp(log((maximum(x, 0.04) + 0.055) * (1 / 1.055)) * 2.4)
            store(target, (start,), if_at_least(x, 0.04045, curved, x * (1 / 12.92)))
