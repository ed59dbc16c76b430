import numpy as np

from isp_sdk.network.architecture import ATTENTION_CUT, HEAD_WIDTH, WINDOW
from references.network.packed.binary import binary_layer, layer_norm, sign
from references.network.packed.windows import windows


def binary_attention(queries, keys, values, sharpness, bias):
    """One head, in one window. In place of a softmax, the keys near the best count equally."""
    logits = sharpness * (queries @ keys.T) + bias
    chosen = logits >= logits.max(axis=1, keepdims=True) - ATTENTION_CUT
    return chosen @ values / chosen.sum(axis=1, keepdims=True)


def bi_swin(weights, name, grid, features):
    def layer(part, values):
        return binary_layer(weights, f"{name}.{part}", values)

    qkv = np.split(sign(layer("qkv", layer_norm(features))), 3, axis=-1)
    biases = weights[f"{name}.position_bias"].reshape(-1, 2 * WINDOW - 1, 2 * WINDOW - 1)
    attended = np.empty(features.shape)
    for _, (rows, columns) in windows(grid, *features.shape[:2]):
        offsets = tuple(each[:, None] - each + WINDOW - 1 for each in (rows, columns))
        for head, sharpness in enumerate(weights[f"{name}.sharpness"]):
            own = rows, columns, slice(head * HEAD_WIDTH, (head + 1) * HEAD_WIDTH)
            inputs = (each[own] for each in qkv)
            attended[own] = binary_attention(*inputs, sharpness, biases[head][offsets])
    features = features + layer("project", attended)
    return features + layer("narrow", layer("widen", layer_norm(features)))
