"""The global encoder, which sums a thumbnail of the frame up in one embedding.

It runs once a frame, so its binary layers are XOR and popcount in NumPy.

Reference: `tests/references/network/packed/encoder.py`.
"""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from isp_sdk.kernels.lanes import Floats, Words
from isp_sdk.network.architecture import ENCODER_LEVELS, LEAK, NORM_EPSILON, TOKEN
from isp_sdk.network.packed.binary import Binary, Weights, as_bits


class Encoder:
    def __init__(self, weights: Weights) -> None:
        self._stem, self._bias = weights["encoder.stem.weight"], weights["encoder.stem.bias"]
        self._head = weights["encoder.head"]
        self._layers = [
            Binary.of(weights, f"encoder.blocks.{level}.conv") for level in range(ENCODER_LEVELS)
        ]

    def __call__(self, thumbnail: Floats) -> Floats:
        side = len(thumbnail) // TOKEN
        tokens = (4 * thumbnail - 2).reshape(side, TOKEN, side, TOKEN, 3)
        features = np.einsum("iyjxc,ocyx->ijo", tokens, self._stem) + self._bias
        for layer in self._layers:
            bits = np.pad(
                as_bits(_normalised(features) >= layer.threshold), ((1, 1), (1, 1), (0, 0))
            )
            around = np.moveaxis(sliding_window_view(bits, (3, 3), (0, 1)), 2, -1)
            update = _project_signs(layer, around.reshape(side, side, -1))
            features, side = features + np.maximum(update, LEAK * update), side // 2
            features = features.reshape(side, 2, side, 2, -1).mean(axis=(1, 3))
        return _normalised(self._head @ _normalised(features.mean(axis=(0, 1))))


def apply_to_one(layer: Binary, values: Floats) -> Floats:
    """A 1×1 layer, on a single token."""
    return _project_signs(layer, as_bits(values >= layer.threshold))


def _project_signs(layer: Binary, bits: Words) -> Floats:
    differing = np.bitwise_count(bits[..., None, :] ^ layer.signs).sum(axis=-1, dtype=np.float32)
    return np.asarray(differing * layer.affine[:, 0] + layer.affine[:, 1])


def _normalised(values: Floats) -> Floats:
    centred = values - values.mean(axis=-1, keepdims=True)
    return np.asarray(centred / np.sqrt(centred.var(axis=-1, keepdims=True) + NORM_EPSILON))
