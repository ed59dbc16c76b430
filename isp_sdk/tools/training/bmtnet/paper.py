"""The same blocks, assembled as published: U-shaped, with whole-map scans and no float filters."""

from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional

from isp_sdk.network.architecture import GRIDS, SCAN_STATE, TOKEN, WINDOW, Grid, PaperArchitecture
from isp_sdk.tools.training.bmtnet.binary import normalise
from isp_sdk.tools.training.bmtnet.blocks import BmtBlock
from isp_sdk.tools.training.bmtnet.encoder import Encoder
from isp_sdk.tools.training.bmtnet.mamba import BiMamba, selective_scan
from isp_sdk.tools.training.bmtnet.swin import BiSwin

_CHUNK = 64


def long_scan(stream: Tensor, step: Tensor, rate: Tensor, write: Tensor, read: Tensor) -> Tensor:
    """One direction over (batch, tokens, ...): within chunks, then from chunk to chunk."""
    stream, step, write, read = (
        each.float().reshape(each.shape[0], -1, _CHUNK, each.shape[2])
        for each in (stream, step, write, read)
    )
    turns = torch.arange(_CHUNK, device=stream.device)
    within = selective_scan(
        stream.flatten(0, 1),
        step.flatten(0, 1).transpose(1, 2),
        rate,
        write.flatten(0, 1)[:, None],
        read.flatten(0, 1)[:, None],
        (turns[:, None] >= turns).float()[None],
    )
    elapsed = (step * rate).cumsum(dim=2)
    lengths = elapsed[:, :, -1:]
    left = (write * step * (elapsed - lengths).exp()).transpose(2, 3) @ stream
    ends = lengths[:, :, 0].double().cumsum(dim=1)  # float32 would lose the short gaps
    gaps = (ends - lengths[:, :, 0] - ends.transpose(1, 2)).float()
    chunks = torch.ones_like(ends).cumsum(dim=1)
    carried = (-gaps.clamp(min=0)).exp() * (chunks > chunks.transpose(1, 2))
    states = (carried @ left.flatten(2)).reshape_as(left)
    return (within.reshape_as(stream) + (read * (-elapsed).exp()) @ states).flatten(1, 2)


class WholeMapMamba(BiMamba):
    def __init__(self, width: int) -> None:
        super().__init__(width, Grid(WINDOW), guided=True)

    def scan(self, stream: Tensor, embedding: Tensor | None) -> Tensor:
        places = self.adapter(embedding).reshape(-1, 1, WINDOW, WINDOW)
        guide = functional.interpolate(places, stream.shape[1:3], mode="bilinear")[:, 0, :, :, None]
        write, read = self.select(stream).chunk(2, dim=-1)
        each_way = zip(
            torch.split(functional.softplus(self.step(stream)), 1, dim=-1),
            (write + guide * self.guide_weight).split(SCAN_STATE, dim=-1),
            read.split(SCAN_STATE, dim=-1),
            strict=True,
        )
        total = torch.zeros_like(stream)
        for direction, maps in enumerate(each_way):
            backwards, by_columns = divmod(direction, 2)
            turned = [each.transpose(1, 1 + by_columns) for each in (stream, *maps)]
            values, step, writes, reads = (
                each.flatten(1, 2).flip(1) if backwards else each.flatten(1, 2) for each in turned
            )
            scanned = long_scan(values, step, self.log_rate[direction, None].exp(), writes, reads)
            scanned = (scanned.flip(1) if backwards else scanned).reshape_as(turned[0])
            total = total + scanned.transpose(1, 1 + by_columns)
        return total


class _Level(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.blocks = nn.ModuleList(
            BmtBlock(WholeMapMamba(width // 2), BiSwin(width // 2, GRIDS[kind][1]))
            for kind in ("bmt", "bmt_shifted")
        )

    def forward(self, planes: Tensor, embedding: Tensor) -> Tensor:
        features = planes.permute(0, 2, 3, 1)
        for block in self.blocks:
            features = block(features, embedding)
        return features.permute(0, 3, 1, 2)


class PaperNetwork(nn.Module):
    """Only the first and last layers and the resampling are float."""

    def __init__(self, shape: PaperArchitecture) -> None:
        super().__init__()
        self.shape, widths = shape, shape.widths
        self.encoder = Encoder()
        # Each site of the tile has its own first layer, since each sees other colours around it.
        self.first = nn.Conv2d(2, widths[0] * TOKEN * TOKEN, TOKEN + 2, stride=TOKEN)
        self.falling = nn.ModuleList(_Level(width) for width in widths)
        self.rising = nn.ModuleList(_Level(width) for width in widths[:-1])
        self.down = nn.ModuleList(nn.Conv2d(a, b, 2, stride=2) for a, b in pairwise(widths))
        self.up = nn.ModuleList(nn.Conv2d(b, 4 * a, 1) for a, b in pairwise(widths))
        self.last = nn.Conv2d(widths[0], 3, 3, padding=1)
        nn.init.zeros_(self.last.weight)

    def forward(self, mosaic: Tensor, holes: Tensor, thumbnail: Tensor) -> Tensor:
        """As `Network.forward`, but measured samples may change."""
        embedding, unused = self.encoder(thumbnail), TOKEN - 1
        seen = 4 * mosaic[:, unused:-unused, unused:-unused] - 2, functional.pad(holes, (1,) * 4)
        planes, skips = functional.pixel_shuffle(self.first(torch.stack(seen, dim=1)), TOKEN), []
        for level, down in zip(self.falling, self.down, strict=False):
            skips.append(level(planes, embedding))
            planes = down(skips[-1])
        planes = self.falling[-1](planes, embedding)
        for level, up, skip in reversed(list(zip(self.rising, self.up, skips, strict=True))):
            planes = level(skip + functional.pixel_shuffle(up(planes), 2), embedding)
        normal = normalise(planes.permute(0, 2, 3, 1)).permute(0, 3, 1, 2)
        change: Tensor = 0.1 * self.last(normal).permute(0, 2, 3, 1)
        return mosaic[:, TOKEN:-TOKEN, TOKEN:-TOKEN, None] + change
