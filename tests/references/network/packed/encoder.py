import numpy as np

from isp_sdk.network.architecture import ENCODER_LEVELS, TOKEN
from references.network.packed.binary import layer_norm
from references.network.packed.conv import conv_block


def embedding(weights, thumbnail):
    side = len(thumbnail) // TOKEN
    tokens = (4 * thumbnail - 2).reshape(side, TOKEN, side, TOKEN, 3)
    features = np.einsum("iyjxc,ocyx->ijo", tokens, weights["encoder.stem.weight"])
    features = features + weights["encoder.stem.bias"]
    for level in range(ENCODER_LEVELS):
        features, side = conv_block(weights, f"encoder.blocks.{level}", features), side // 2
        features = features.reshape(side, 2, side, 2, -1).mean(axis=(1, 3))
    return layer_norm(weights["encoder.head"] @ layer_norm(features.mean(axis=(0, 1))))
