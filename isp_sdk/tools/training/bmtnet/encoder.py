"""The global visual encoder: a small binary network that sees a thumbnail of the whole frame."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from isp_sdk.network.architecture import ENCODER_LEVELS, TOKEN, TRUNK_WIDTH
from isp_sdk.tools.training.bmtnet.binary import normalise
from isp_sdk.tools.training.bmtnet.blocks import ConvBlock


class Encoder(nn.Module):
    """Frozen, except while it is distilled."""

    def __init__(self) -> None:
        super().__init__()
        self.stem = nn.Conv2d(3, TRUNK_WIDTH, TOKEN, stride=TOKEN)
        self.blocks = nn.ModuleList(ConvBlock(TRUNK_WIDTH) for _ in range(ENCODER_LEVELS))
        self.head = nn.Parameter(torch.randn(TRUNK_WIDTH, TRUNK_WIDTH) * TRUNK_WIDTH**-0.5)
        self.requires_grad_(False)

    def forward(self, thumbnail: Tensor) -> Tensor:
        """(batch, side, side, 3) gamma-encoded colours give (batch, width)."""
        planes = self.stem(4 * thumbnail.permute(0, 3, 1, 2) - 2)
        for block in self.blocks:
            planes = functional.avg_pool2d(block(planes.permute(0, 2, 3, 1)).permute(0, 3, 1, 2), 2)
        return normalise(normalise(planes.mean(dim=(2, 3))) @ self.head.T)
