"""A demosaicer with all that the stages do around it, for runtimes that have none of our code."""

import torch
from torch import Tensor
from torch.nn import functional

from isp_sdk.core.cfa import CFA
from isp_sdk.filters.wiener import Matrix, Patch
from isp_sdk.network.architecture import TOKEN
from isp_sdk.tools.training.bmtnet.network import Network


class PortableNetwork(Network):
    """A subclass, so that the demosaicer's weights keep their names."""

    fill: Tensor
    hole_tile: Tensor

    def __init__(
        self, demosaicer: Network, inpainter: Network | None, cfa: CFA, covariance: Matrix
    ) -> None:
        super().__init__(demosaicer.shape)
        self.load_state_dict(demosaicer.state_dict())
        self.inpainter = inpainter
        fill, _ = Patch(covariance, cfa, (TOKEN, TOKEN), TOKEN).estimator(channels=1)
        self.register_buffer(
            "fill", torch.tensor(fill.T).float().reshape(-1, 1, 3 * TOKEN, 3 * TOKEN)
        )
        self.register_buffer("hole_tile", torch.tensor(cfa.holes(TOKEN, TOKEN)).float()[None])

    def forward(self, mosaic: Tensor) -> Tensor:  # type: ignore[override]
        """(1, 1, H, W) gamma-encoded samples, from a red site, give (1, 3, H, W)."""
        holes = self.hole_tile.repeat(1, mosaic.shape[2] // TOKEN, mosaic.shape[3] // TOKEN)
        samples = mosaic[:, 0]
        if self.inpainter is not None:
            tokens = functional.conv2d(_with_margin(samples)[:, None], self.fill, stride=TOKEN)
            samples = functional.pixel_shuffle(tokens, TOKEN)[:, 0]
            samples = self.inpainter(_with_margin(samples), holes)[:, :, :, 0]
        return super().forward(_with_margin(samples), holes).permute(0, 3, 1, 2)


def _with_margin(samples: Tensor) -> Tensor:
    samples = torch.cat([samples[:, :TOKEN], samples, samples[:, -TOKEN:]], dim=1)
    return torch.cat([samples[:, :, :TOKEN], samples, samples[:, :, -TOKEN:]], dim=2)
