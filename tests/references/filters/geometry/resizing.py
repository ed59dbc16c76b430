import numpy as np


def resized(resizer, samples):
    down, across = resizer.down, resizer.across
    rows = np.einsum("yt,ytxc->yxc", down.weights, samples[down.sources])
    return np.einsum("xt,yxtc->yxc", across.weights, rows[:, across.sources])
