import numpy as np


def windows(grid, height, width):
    """For each window: its tokens' places in it, counted row by row, and where they are on the map.

    A shifted window overhangs the map, and has fewer tokens.
    """
    down, across = np.divmod(np.arange(grid.side**2), grid.side)
    for top in range(-grid.top, height, grid.side):
        for left in range(-grid.left, width, grid.side):
            rows, columns = top + down, left + across
            on_map = (rows >= 0) & (rows < height) & (columns >= 0) & (columns < width)
            yield np.flatnonzero(on_map), (rows[on_map], columns[on_map])
