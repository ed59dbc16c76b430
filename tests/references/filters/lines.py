import numpy as np


def to_lanes(line, stretch, length):
    """(length, 16): lane i holds the pixels from i × stretch on, and zeros past the line's end."""
    padded = np.pad(line, (0, 16 * stretch + length))
    return padded[np.arange(length)[:, None] + stretch * np.arange(16)]


def from_lanes(vectors):
    """The lanes, end to end."""
    return vectors.T.ravel()
