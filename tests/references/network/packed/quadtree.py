import numpy as np
from scipy.special import expit

from isp_sdk.network.architecture import GELU_SLOPE, QUADRANT_HANDICAP
from references.network.packed.binary import binary_layer, layer_norm


def _gelu(values):
    return values * expit(GELU_SLOPE * values)


def _quarters(square):
    return [quarter for half in np.vsplit(square, 2) for quarter in np.hsplit(half, 2)]


def scan_order(weights, name, places, stream):
    """An 8×8 window's places, in the order of the scan. `stream` has a row for each of `places`."""
    embedded = np.zeros((64, stream.shape[1]))  # beyond the map it stays 0
    embedded[places] = _gelu(binary_layer(weights, f"{name}.embed", layer_norm(stream)))

    quadrants, scores = _quarters(np.arange(64).reshape(8, 8)), []
    for quadrant in quadrants:
        # Each token is scored from half its own channels, and the quadrant's mean of the rest.
        own, shared = np.hsplit(embedded[quadrant.ravel()], 2)
        features = np.hstack([own, np.broadcast_to(shared.mean(axis=0), own.shape)])
        hidden = _gelu(binary_layer(weights, f"{name}.hidden", features))
        scores.append(expit(binary_layer(weights, f"{name}.score", hidden)).mean())

    # Quadrants are scanned row by row, but the best one a sub-window at a time.
    best = np.argmax(scores - QUADRANT_HANDICAP * np.arange(4))
    quadrants[best] = _quarters(quadrants[best])
    return np.concatenate([np.ravel(quadrant) for quadrant in quadrants])
