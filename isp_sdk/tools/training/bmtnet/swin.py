"""Bi-Swin: window attention with binary queries, keys, values and weights."""

import torch
from torch import Tensor, nn

from isp_sdk.network.architecture import ATTENTION_CUT, HEAD_WIDTH, WINDOW, Grid, relative_offsets
from isp_sdk.tools.training.bmtnet.binary import BinaryLayer, normalise, sign
from isp_sdk.tools.training.bmtnet.windows import join_windows, split_windows

_MASKED = -1e4


def binary_attention(logits: Tensor, values: Tensor) -> Tensor:
    """The mean of the values whose logits come near their row's largest."""
    below_best = logits - logits.amax(dim=-1, keepdim=True)
    chosen = (below_best >= -ATTENTION_CUT).to(logits.dtype)
    if torch.is_grad_enabled():
        soft = below_best.exp()
        chosen = chosen + (soft - soft.detach())
    return (chosen @ values) / chosen.sum(dim=-1, keepdim=True)


class BiSwin(nn.Module):
    offsets: Tensor

    def __init__(self, width: int, grid: Grid) -> None:
        super().__init__()
        self.grid = grid
        self.heads = width // HEAD_WIDTH
        self.qkv = BinaryLayer(width, 3 * width)
        self.sharpness = nn.Parameter(torch.full((self.heads,), HEAD_WIDTH**-0.5))
        self.position_bias = nn.Parameter(torch.zeros(self.heads * (2 * WINDOW - 1) ** 2))
        self.project = BinaryLayer(width, width, gain=0.3)
        self.widen = BinaryLayer(width, 2 * width)
        self.narrow = BinaryLayer(2 * width, width, gain=0.3)
        self.register_buffer("offsets", torch.tensor(relative_offsets()), persistent=False)

    def forward(self, features: Tensor) -> Tensor:
        windows = split_windows(sign(self.qkv(normalise(features))), self.grid)
        by_head = torch.unflatten(windows, 2, (3, self.heads, HEAD_WIDTH))
        queries, keys, values = by_head.permute(2, 0, 3, 1, 4)
        logits = (queries @ keys.transpose(-1, -2)) * self.sharpness[:, None, None]
        logits = logits + self.position_bias.reshape(self.heads, -1)[:, self.offsets]
        if self.grid.shifted:
            # Real keys are ±1, so a zero marks the overhang.
            logits = torch.where(keys[:, :, None, :, 0] == 0, _MASKED, logits)
        attended = binary_attention(logits, values).transpose(1, 2).flatten(2)
        features = features + self.project(join_windows(attended, features, self.grid))
        return torch.add(features, self.narrow(self.widen(normalise(features))))
