"""Bi-Mamba: binary projections around a float selective scan."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from isp_sdk.bmtnet.binary import BinaryLayer, normalise
from isp_sdk.bmtnet.windows import join_windows, split_windows
from isp_sdk.runtime.architecture import SCAN_DIRECTIONS, SCAN_STATE, WINDOW


def raster_precedence() -> Tensor:
    """[d, i, j] is 1 where direction d reaches token j no later than token i.

    The directions walk a window by rows, by columns, and each of those backwards.
    """
    by_rows = torch.arange(WINDOW * WINDOW)
    by_columns = by_rows.reshape(WINDOW, WINDOW).T.flatten()
    turns = torch.stack([by_rows, by_columns, -by_rows, -by_columns])
    return (turns[:, None, :] <= turns[:, :, None]).float()


def selective_scan(
    stream: Tensor, step: Tensor, rate: Tensor, write: Tensor, read: Tensor, precedence: Tensor
) -> Tensor:
    """The sum over directions of h ← exp(-Δ·A)·h + Δ·B·x, y = C·h.

    With one decay for all channels, a window's scans unroll into a single mixing matrix.
    `stream` (x) is (windows, tokens, channels), `step` (Δ) is (windows, directions, tokens),
    and `write` (B) and `read` (C) add the state to that.
    """
    elapsed = (precedence * (step * rate[:, None])[:, :, None, :]).sum(dim=-1)
    decay = (elapsed[:, :, None, :] - elapsed[:, :, :, None]).clamp(max=0).exp()
    mixing = (read @ write.transpose(-1, -2)) * decay * precedence * step[:, :, None, :]
    return mixing.sum(dim=1) @ stream


class BiMamba(nn.Module):
    precedence: Tensor

    def __init__(self, width: int, shift: int) -> None:
        super().__init__()
        self.shift = shift
        self.expand = BinaryLayer(width, 2 * width)
        self.local = BinaryLayer(width, width, size=3)
        self.step = BinaryLayer(width, SCAN_DIRECTIONS, gain=0.5)
        self.select = BinaryLayer(width, 2 * SCAN_DIRECTIONS * SCAN_STATE, gain=0.2)
        self.log_rate = nn.Parameter(torch.full((SCAN_DIRECTIONS,), -1.0))
        self.skip = nn.Parameter(torch.ones(width))
        self.project = BinaryLayer(width, width, gain=0.3)
        self.register_buffer("precedence", raster_precedence(), persistent=False)
        nn.init.constant_(self.select.bias, 0.15)  # starts as a smoothing scan

    def forward(self, features: Tensor) -> Tensor:
        stream, gate = self.expand(normalise(features)).chunk(2, dim=-1)
        stream = functional.silu(stream + self.local(stream))
        step = split_windows(functional.softplus(self.step(stream)), self.shift)
        selection = split_windows(self.select(stream), self.shift)
        by_direction = torch.unflatten(selection, 2, (2, SCAN_DIRECTIONS, SCAN_STATE))
        write, read = by_direction.permute(2, 0, 3, 1, 4)
        scanned = selective_scan(
            split_windows(stream, self.shift),
            step.transpose(1, 2),
            self.log_rate.exp(),
            write,
            read,
            self.precedence,
        )
        mixed = join_windows(scanned, features, self.shift) + self.skip * stream
        update: Tensor = self.project(normalise(mixed) * functional.silu(gate))
        return features + update
