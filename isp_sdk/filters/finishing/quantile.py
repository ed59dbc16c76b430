"""A quantile without sorting, so that the same lines serve NumPy and a graph's tensors."""

from typing import Any

_STEEP = 1000.0  # makes a clip a comparison, within float16's range


def quantile(
    values: Any, weights: Any, share: float, bounds: tuple[float, float], halvings: int
) -> Any:
    """By bisection, of 1 × N values whose weights have a mean of 1.

    >>> import numpy as np
    >>> quantile(np.arange(101.0)[None], 1, 0.3, (0, 100), 10).round().item()
    30.0
    """
    found, step = sum(bounds) / 2, (bounds[1] - bounds[0]) / 2
    for _ in range(halvings):
        step /= 2
        below = (((found - values) * _STEEP).clip(0, 1) * weights).mean(1)
        found = ((share - below) * _STEEP).clip(-1, 1) * step + found
    return found
