import numpy as np


def multiply_lines(rows, lines, top, limit):
    gains = lines[(top + np.arange(len(rows))) % len(lines)]
    return np.minimum(rows * gains, limit)
