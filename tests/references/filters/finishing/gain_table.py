import numpy as np


def table_gains(pixels, table, to_table):
    """Each pixel's gain, interpolated linearly at its row, column and brightness."""
    colors, count = pixels @ to_table.T, table.gains.shape[2]
    inputs = np.dstack([colors, colors.min(axis=2), colors.max(axis=2)])
    light = (inputs @ table.weights).clip(1e-30, 1)
    levels = light**table.gamma * count
    lines = [(np.arange(pixels.shape[a]) - table.origin[a]) / table.spacing[a] for a in (0, 1)]
    down, across, up = (
        (1 - np.abs(places.clip(0, size - 1)[..., None] - np.arange(size))).clip(0)
        for places, size in zip((*lines, levels), table.gains.shape, strict=True)
    )
    return np.einsum("yi,xj,yxk,ijk->yx", down, across, up, table.gains)
