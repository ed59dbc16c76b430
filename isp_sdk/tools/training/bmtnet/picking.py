"""QuadMamba's predictor, which picks the windows that are worth the later passes."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from isp_sdk.network.architecture import (
    GELU_SLOPE,
    PICKING_RAMP,
    PREDICTOR_WIDTH,
    TRUNK_WIDTH,
    WINDOW,
)
from isp_sdk.tools.training.bmtnet.binary import normalise

_JITTER = 0.4  # of the logarithm of a window's worth, so that both sides of the price are tried
_EXPLORED = 0.03  # of the windows, which are picked whatever their worth
_PRICE_RATE = 0.01


def gelu(values: Tensor) -> Tensor:
    return values * torch.sigmoid(GELU_SLOPE * values)


class Predictor(nn.Module):
    """Foretells by how much the picked passes would lower a window's error."""

    price: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.embed = nn.Linear(TRUNK_WIDTH, PREDICTOR_WIDTH)
        self.hidden = nn.Linear(PREDICTOR_WIDTH, PREDICTOR_WIDTH)
        self.score = nn.Linear(PREDICTOR_WIDTH, 1)
        self.register_buffer("price", torch.full((1,), 0.3))

    def forward(self, trunk: Tensor, contrast: Tensor) -> Tensor:
        """From (windows, tokens, channels), each window's benefit."""
        own, shared = gelu(self.embed(normalise(trunk))).chunk(2, dim=-1)
        pooled = shared.mean(dim=1, keepdim=True).expand_as(own)
        scores = self.score(gelu(self.hidden(torch.cat([own, pooled], dim=-1))))
        return (functional.softplus(scores.float()) * contrast).mean(dim=(1, 2))

    def pick(self, benefit: Tensor) -> tuple[Tensor, Tensor]:
        """The windows whose benefit is worth the price, and the weight of their passes."""
        start, end = PICKING_RAMP
        weights = ((benefit / self.price - start) / (end - start)).clamp(0, 1)
        picked = weights.nonzero()[:, 0]
        return picked, weights[picked]

    @torch.no_grad()
    def pick_share(self, benefit: Tensor, share: float) -> tuple[Tensor, Tensor]:
        """For training, whose shapes must not vary. The price moves to where it would pick that."""
        count = max(1, round(share * len(benefit)))
        self.price.lerp_(benefit.topk(count).values[-1], _PRICE_RATE)
        ranks = benefit.log() + _JITTER * torch.randn_like(benefit)
        ranks.masked_fill_(torch.rand_like(ranks) < _EXPLORED, torch.inf)
        picked = ranks.topk(count).indices
        return picked, torch.ones_like(benefit[picked])


def interleaved(features: Tensor, picked: Tensor, margin: int = 0, fill: float = 0) -> Tensor:
    """(1, side, side × picked, channels): those windows of the maps, with `margin` tokens around.

    As one wide map, they convolve twice as fast as a batch of small ones does.
    """
    padded = functional.pad(features, (0, 0) + (margin,) * 4, value=fill) if margin else features
    places = torch.arange(padded.shape[:3].numel(), device=picked.device).view(padded.shape[:3])
    side = WINDOW + 2 * margin
    wanted = places.unfold(1, side, WINDOW).unfold(2, side, WINDOW).flatten(0, 2)[picked]
    tokens = padded.flatten(0, 2).index_select(0, wanted.permute(1, 2, 0).flatten())
    return tokens.view(1, side, -1, padded.shape[3])
