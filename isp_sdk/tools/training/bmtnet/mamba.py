"""Bi-Mamba: binary projections around a float selective scan."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from isp_sdk.network.architecture import SCAN_STATE, TRUNK_WIDTH, WINDOW, Grid
from isp_sdk.tools.training.bmtnet.binary import BinaryLayer, normalise
from isp_sdk.tools.training.bmtnet.quadtree import Quadtree
from isp_sdk.tools.training.bmtnet.windows import join_windows, split_windows


def precedence_in(grid: Grid) -> Tensor:
    """[d, i, j] is 1 where direction d reaches token j no later than token i.

    A plain window is walked by rows and by columns, and a quadtree's sequence as it is; then
    each of those backwards.
    """
    onward = torch.arange(grid.side**2)
    turns = torch.stack([onward, onward.reshape(grid.side, -1).T.flatten()])[: grid.directions // 2]
    turns = torch.cat([turns, -turns])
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

    def __init__(self, width: int, grid: Grid, guided: bool) -> None:
        super().__init__()
        self.grid, states = grid, grid.directions * SCAN_STATE
        self.expand = BinaryLayer(width, 2 * width)
        self.local = BinaryLayer(width, width, size=3)
        self.step = BinaryLayer(width, grid.directions, gain=0.5)
        self.select = BinaryLayer(width, 2 * states, gain=0.2)
        self.log_rate = nn.Parameter(torch.full((grid.directions,), -1.0))
        self.skip = nn.Parameter(torch.ones(width))
        self.project = BinaryLayer(width, width, gain=0.3)
        self.quadtree = Quadtree(width, grid) if grid.side > WINDOW else None
        if guided:
            self.adapter = BinaryLayer(TRUNK_WIDTH, grid.side**2)
            self.guide_weight = nn.Parameter(torch.zeros(states))
        self.register_buffer("precedence", precedence_in(grid), persistent=False)
        nn.init.constant_(self.select.bias, 0.15)  # starts as a smoothing scan

    def forward(self, features: Tensor, embedding: Tensor | None) -> Tensor:
        stream, gate = self.expand(normalise(features)).chunk(2, dim=-1)
        stream = functional.silu(stream + self.local(stream))
        mixed = self.scan(stream, embedding)
        update: Tensor = self.project(normalise(mixed + self.skip * stream) * functional.silu(gate))
        return features + update

    def scan(self, stream: Tensor, embedding: Tensor | None) -> Tensor:
        maps = stream, functional.softplus(self.step(stream)), *self.select(stream).chunk(2, dim=-1)
        values, step, write, read = (split_windows(each, self.grid) for each in maps)
        if embedding is not None:
            # One value for each place in a window, which B alone takes in.
            guide = self.adapter(embedding)[:, None, :, None] * self.guide_weight
            by_frame = write.reshape(embedding.shape[0], -1, *guide.shape[2:])
            write = (by_frame + guide).flatten(0, 1)
        if self.quadtree:
            chosen = self.quadtree(stream)
            values, step, write, read = (
                self.quadtree.to_sequence(each, chosen) for each in (values, step, write, read)
            )
        write, read = (
            torch.unflatten(each, 2, (self.grid.directions, SCAN_STATE)).transpose(1, 2)
            for each in (write, read)
        )
        rate = self.log_rate.exp()
        scanned = selective_scan(values, step.transpose(1, 2), rate, write, read, self.precedence)
        scanned = self.quadtree.to_windows(scanned, chosen) if self.quadtree else scanned
        return join_windows(scanned, stream, self.grid)
