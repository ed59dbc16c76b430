import numpy as np


def priors(picture, offset, weights):
    """Offsets pull towards 0, and each difference pulls its two pixels towards each other."""
    pull_right = weights.across[:, :-1] * np.diff(picture, axis=1)
    pull_down = weights.down[:-1] * np.diff(picture, axis=0)
    sideways = np.diff(pull_right, axis=1, prepend=0, append=0)
    return weights.estimate * offset - sideways - np.diff(pull_down, axis=0, prepend=0, append=0)
