"""Cuts a map into windows anchored at its corner, so that a halo is finite and tiles agree."""

from torch import Tensor
from torch.nn import functional

from isp_sdk.runtime.architecture import WINDOW


def split_windows(features: Tensor, shift: int) -> Tensor:
    """(windows, tokens, channels). Shifted windows overhang the map, and hold zeros there."""
    if shift:
        features = functional.pad(features, (0, 0) + (shift, WINDOW - shift) * 2)
    _, _, columns, channels = features.shape
    grid = features.reshape(-1, WINDOW, columns // WINDOW, WINDOW, channels)
    return grid.transpose(1, 2).reshape(-1, WINDOW * WINDOW, channels)


def join_windows(windows: Tensor, like: Tensor, shift: int) -> Tensor:
    """Undoes `split_windows` for a map of `like`'s size."""
    batch, rows, columns, _ = like.shape
    overhang, channels = WINDOW if shift else 0, windows.shape[-1]
    grid = windows.reshape(-1, (columns + overhang) // WINDOW, WINDOW, WINDOW, channels)
    joined = grid.transpose(1, 2).reshape(batch, rows + overhang, columns + overhang, channels)
    return joined[:, shift : shift - WINDOW, shift : shift - WINDOW] if shift else joined
