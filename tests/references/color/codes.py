import numpy as np


def quantise(samples, dtype):
    """The nearest code, with halves rounded up. NaN is black."""
    values = samples / 65535 if samples.dtype == np.uint16 else samples.astype(float)
    return np.floor(np.nan_to_num(values).clip(0, 1) * np.iinfo(dtype).max + 0.5).astype(dtype)
