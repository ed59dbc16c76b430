import numpy as np
from scipy.special import expit

from isp_sdk.network.architecture import SCAN_STATE, WINDOW
from references.network.packed.binary import binary_layer, layer_norm
from references.network.packed.quadtree import scan_order
from references.network.packed.windows import windows


def _silu(values):
    return values * expit(values)


def selective_scan(x, step, rate, b, c):
    """One sequence, in one direction. All but `rate` have a row for each token."""
    state, y = np.zeros((SCAN_STATE, x.shape[1])), np.empty_like(x)
    for t in range(len(x)):
        state = np.exp(-step[t] * rate) * state + step[t] * np.outer(b[t], x[t])
        y[t] = c[t] @ state
    return y


def bi_mamba(weights, name, grid, features, embedding=None):
    def layer(part, values):
        return binary_layer(weights, f"{name}.{part}", values)

    # Each token gets a stream x and a gate, and from x, each direction's step, B and C.
    x, gate = np.split(layer("expand", layer_norm(features)), 2, axis=-1)
    x = _silu(x + layer("local", x))
    steps = np.logaddexp(0, layer("step", x))  # softplus
    all_b, all_c = np.split(layer("select", x), 2, axis=-1)
    rates = np.exp(weights[f"{name}.log_rate"])

    # The global encoder adds to B, by a token's place in its window.
    guide = np.zeros((grid.side**2, all_b.shape[-1]))
    if embedding is not None:
        guide = np.outer(layer("adapter", embedding), weights[f"{name}.guide_weight"])

    y = weights[f"{name}.skip"] * x
    for places, (rows, columns) in windows(grid, *x.shape[:2]):
        if grid.side == WINDOW:
            square = np.arange(WINDOW**2).reshape(WINDOW, WINDOW)
            forwards = [square.ravel(), square.T.ravel()]  # by rows, and by columns
        else:
            forwards = [scan_order(weights, f"{name}.quadtree", places, x[rows, columns])]
        for direction, order in enumerate(forwards + [each[::-1] for each in forwards]):
            order = order[np.isin(order, places)]  # without the overhang
            turns = np.searchsorted(places, order)
            at = rows[turns], columns[turns]
            own = np.s_[:, direction * SCAN_STATE : (direction + 1) * SCAN_STATE]
            b, c = (all_b[at] + guide[order])[own], all_c[at][own]
            y[at] += selective_scan(x[at], steps[at][:, direction], rates[direction], b, c)
    return features + layer("project", layer_norm(y) * _silu(gate))
