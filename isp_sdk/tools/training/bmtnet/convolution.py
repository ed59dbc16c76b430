"""Convolutions on channels-last maps, with weights as (out, rows, columns, in)."""

import torch
from torch import Tensor
from torch.nn import functional

from isp_sdk.network.architecture import WINDOW

# Winograd's F(4, 3) evaluates polynomials at these points and at infinity, multiplies the values,
# and interpolates. So a window takes 36 products for each pair of channels, in place of 144.
_POINTS = torch.tensor([0, 1, -1, 2, -2], dtype=torch.float64)
_SIDE = WINDOW + 2


def _evaluation(terms: int) -> Tensor:
    along_one_axis = torch.cat([_POINTS[:, None] ** torch.arange(terms), torch.eye(terms)[-1:]])
    return torch.kron(along_one_axis, along_one_axis)


_OF_KERNEL = _evaluation(3).float()
_OF_WINDOW = _evaluation(_SIDE).inverse().T.float().contiguous()
_TO_SUMS = _evaluation(WINDOW).T.float().contiguous()


def convolve(
    features: Tensor, weight: Tensor, padding: int = 0, surround: Tensor | None = None
) -> Tensor:
    """With a `surround`, the map holds interleaved windows, and is added to the middle of that."""
    if weight.shape[1] == 1:
        return features @ weight.flatten(1).T
    quick, windows = features.is_cpu and _is_in_a_long_float32_run(), 1
    if surround is not None:
        windows, padding = features.shape[2] // WINDOW, 0
        features = functional.pad(features, (0, 0, windows, windows, 1, 1)) + surround
        if quick:
            return _by_winograd(features, weight).view(1, WINDOW, -1, len(weight))
        if features.is_cuda:  # cuDNN's quick kernels want a batch, and no dilation
            apart = features.view(_SIDE**2, windows, -1).transpose(0, 1).contiguous()
            sums = convolve(apart.view(windows, _SIDE, _SIDE, -1), weight)
            return sums.permute(1, 2, 0, 3).reshape(1, WINDOW, -1, len(weight))
    elif quick and all((size + 2 * padding) % WINDOW == 2 for size in features.shape[1:3]):
        return _window_by_window(functional.pad(features, (0, 0) + (padding,) * 4), weight)
    planes, kernel = features.permute(0, 3, 1, 2), weight.permute(0, 3, 1, 2)
    sums = functional.conv2d(planes, kernel, padding=padding, dilation=(1, windows))
    return sums.permute(0, 2, 3, 1)


def _is_in_a_long_float32_run() -> bool:
    """Winograd's way saves a fifth of such a step. It is inexact, and too much so in bfloat16."""
    is_compiled_step = torch.compiler.is_compiling() and torch.is_grad_enabled()
    return is_compiled_step and not torch.is_autocast_enabled("cpu")


def _by_winograd(windows: Tensor, weight: Tensor) -> Tensor:
    """From (6, 6, windows, in) to (4, 4, windows, out), in the order of memory."""
    outputs, _, _, inputs = weight.shape
    values = _OF_WINDOW @ windows.reshape(_SIDE**2, -1)
    kernels = _OF_KERNEL @ weight.permute(1, 2, 3, 0).reshape(9, -1)
    products = values.view(_SIDE**2, -1, inputs) @ kernels.view(-1, inputs, outputs)
    return _TO_SUMS @ products.flatten(1)


def _window_by_window(padded: Tensor, weight: Tensor) -> Tensor:
    batch, down, across = len(padded), padded.shape[1] // WINDOW, padded.shape[2] // WINDOW
    whole = functional.pad(padded, (0, 0, 0, 2, 0, 2))
    cells = whole.reshape(batch, down + 1, WINDOW, across + 1, WINDOW, -1).permute(2, 4, 0, 1, 3, 5)
    # Each cell takes two rows from the one below it, and then two columns from the next.
    tall = torch.cat([cells[..., :-1, :, :], cells[:2, ..., 1:, :, :]])
    windows = torch.cat([tall[..., :-1, :], tall[:, :2, ..., 1:, :]], dim=1)
    sums = _by_winograd(windows, weight).view(WINDOW, WINDOW, batch, down, across, -1)
    return sums.permute(2, 3, 0, 4, 1, 5).reshape(batch, down * WINDOW, across * WINDOW, -1)
