"""Cuts a map into windows anchored at its corner, so that a halo is finite and tiles agree."""

from torch import Tensor
from torch.nn import functional

from isp_sdk.network.architecture import Grid


def split_windows(features: Tensor, grid: Grid) -> Tensor:
    """(windows, tokens, channels). Shifted windows overhang the map, and hold zeros there."""
    side, top, left = grid
    if grid.shifted:
        features = functional.pad(features, (0, 0, left, side - left, top, side - top))
    _, _, columns, channels = features.shape
    cells = features.reshape(-1, side, columns // side, side, channels)
    return cells.transpose(1, 2).reshape(-1, side * side, channels)


def join_windows(windows: Tensor, like: Tensor, grid: Grid) -> Tensor:
    """Undoes `split_windows` for a map of `like`'s size."""
    (batch, rows, columns, _), (side, top, left) = like.shape, grid
    overhang, channels = side if grid.shifted else 0, windows.shape[-1]
    cells = windows.reshape(-1, (columns + overhang) // side, side, side, channels)
    joined = cells.transpose(1, 2).reshape(batch, rows + overhang, columns + overhang, channels)
    return joined[:, top : top - side, left : left - side] if grid.shifted else joined
