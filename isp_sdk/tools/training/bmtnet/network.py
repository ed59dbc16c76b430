"""The network: a least-squares estimate, corrected by float filters that a binary trunk steers.

The inpainter and the demosaicer are both this class, in different sizes.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional

from isp_sdk.core.cfa import DEFAULT_EVENT_SITES, FAMILIES
from isp_sdk.filters.wiener import Matrix, Patch
from isp_sdk.network.architecture import CONTRAST_FLOOR, FULL_PASSES, TOKEN, Architecture
from isp_sdk.tools.training.bmtnet.binary import convolve, normalise
from isp_sdk.tools.training.bmtnet.blocks import make_block
from isp_sdk.tools.training.bmtnet.denoising import Shrinkage, Smoothing
from isp_sdk.tools.training.bmtnet.encoder import Encoder


class FloatLayer(nn.Module):
    """A float 1×1 or 3×3 convolution without a bias, so that no detail gives no response."""

    def __init__(self, inputs: int, outputs: int, size: int = 1, gain: float = 0.6) -> None:
        super().__init__()
        deviation = gain * (size * size * inputs) ** -0.5
        self.weight = nn.Parameter(deviation * torch.randn(outputs, size, size, inputs))

    def forward(self, features: Tensor) -> Tensor:
        return convolve(features, self.weight, padding=self.weight.shape[1] // 2)


class Pass(nn.Module):
    """One round of correction. All but the first also look at the correction so far."""

    def __init__(self, shape: Architecture, index: int) -> None:
        super().__init__()
        outputs, first = TOKEN * TOKEN * shape.channels, index == 0
        self.flat_contrast = shape.flat_contrast if index >= FULL_PASSES else 0.0
        self.split = [shape.filters, shape.probes]
        self.feedback = None if first else FloatLayer(outputs, shape.feedback, size=3)
        inputs = shape.patch**2 - 3 + (0 if first else shape.feedback)
        self.respond = FloatLayer(inputs, shape.filters + shape.probes)
        self.sense = FloatLayer(shape.probes, shape.width)
        self.contrast_weight = nn.Parameter(0.1 * torch.randn(shape.width))
        self.blocks = nn.ModuleList(
            make_block(kind, shape.width, shape.encoder) for kind in shape.passes[index]
        )
        self.gate = FloatLayer(shape.width, shape.filters)
        self.gate_bias = nn.Parameter(torch.zeros(shape.filters))
        self.correct = FloatLayer(shape.filters, outputs, gain=0.0)
        self.smoothing = Smoothing(shape.smoothing[index]) if shape.smoothing[index] else None

    def forward(
        self,
        detail: Tensor,
        contrast: Tensor,
        trunk: Tensor,
        correction: Tensor,
        embedding: Tensor | None,
    ) -> tuple[Tensor, Tensor]:
        if self.feedback is not None:
            detail = torch.cat(
                [detail, (self.feedback(correction) / contrast).to(detail.dtype)], dim=-1
            )
        responses, probes = self.respond(detail).split(self.split, dim=-1)
        busy = (contrast >= self.flat_contrast).to(contrast.dtype)
        trunk = torch.addcmul(trunk, busy, self.sense(probes.abs()))
        trunk = torch.addcmul(trunk, contrast.log(), self.contrast_weight)
        for block in self.blocks:
            trunk = block(trunk, embedding)
        gates = self.gate(normalise(trunk))
        steered = (gates + self.gate_bias.to(gates.dtype)) * responses
        return trunk, torch.addcmul(correction, busy * contrast, self.correct(steered))


class Network(nn.Module):
    analysis: Tensor
    base: Tensor
    deviation: Tensor
    unmeasured: Tensor

    def __init__(self, shape: Architecture) -> None:
        super().__init__()
        self.shape = shape
        samples, outputs = shape.patch**2, TOKEN * TOKEN * shape.channels
        self.register_buffer("analysis", torch.zeros(samples, 1, shape.patch, shape.patch))
        self.register_buffer("base", torch.zeros(outputs, 1, shape.patch, shape.patch))
        self.register_buffer("deviation", torch.ones(1))
        self.register_buffer("unmeasured", torch.tensor(shape.corrected()).float())
        self.context = FloatLayer(3 + TOKEN * TOKEN, shape.width)
        self.passes = nn.ModuleList(Pass(shape, index) for index in range(len(shape.passes)))
        self.encoder = Encoder() if shape.encoder else None
        self.shrinkage = Shrinkage(shape, shape.denoising) if shape.denoising else None

    def fit_linear_part(self, covariance: Matrix) -> None:
        """Sets the filters that come in closed form and are not trained."""
        cfa, block = FAMILIES[self.shape.family], (TOKEN, TOKEN)
        patch = Patch(covariance, cfa, block, self.shape.reach)
        base, deviation = patch.estimator(self.shape.channels)
        if self.shape.task == "inpaint":
            holed = cfa.with_events(DEFAULT_EVENT_SITES)
            _, deviation = Patch(covariance, holed, block, self.shape.reach).estimator(1)
        self.analysis.copy_(torch.tensor(patch.analysis().T).reshape(self.analysis.shape))
        self.base.copy_(torch.tensor(base.T).reshape(self.base.shape))
        self.deviation.fill_(deviation)
        if self.shrinkage:
            self.shrinkage.fit_linear_part(self.analysis, self.base)

    def forward(
        self,
        mosaic: Tensor,
        holes: Tensor,
        thumbnail: Tensor | None = None,
        noise: Tensor | None = None,
    ) -> Tensor:
        """(batch, H + 8, W + 8) samples and (batch, H, W) holes give (batch, H, W, channels).

        Samples are gamma-encoded, start at red, and have estimates in their holes. The margin
        of one token is context only. The thumbnail is for the encoder, where there is one.
        `noise` is (batch, H / 4, W / 4, 7), for a denoising network. Any other leaves measured
        samples unchanged.
        """
        unused = TOKEN - self.shape.reach
        seen = mosaic[:, None, unused : -unused or None, unused : -unused or None]
        holes = functional.pixel_unshuffle(holes[:, None], TOKEN).permute(0, 2, 3, 1)
        analysed = _filtered(seen, self.analysis)
        detail, means = analysed[..., :-3], analysed[..., -3:]
        trunk = self.context(torch.cat([4 * means - 2, holes], dim=-1))
        embedding = self.encoder(thumbnail) if self.encoder else None
        if self.shrinkage:
            with torch.autocast(mosaic.device.type, enabled=False):
                base, detail, contrast, context, noisiness = self.shrinkage(
                    detail, means, noise, self.deviation
                )
            trunk = trunk + context.to(trunk.dtype)
        else:
            base = _filtered(seen, self.base)
            contrast = detail.square().mean(dim=-1, keepdim=True).sqrt() + CONTRAST_FLOOR
            detail = detail / contrast

        detail = detail.to(trunk.dtype)  # under autocast, this spares each pass a conversion
        correction = torch.zeros_like(base)
        for one_pass in self.passes:
            trunk, correction = one_pass(detail, contrast, trunk, correction, embedding)
            if isinstance(one_pass.smoothing, Smoothing):
                with torch.autocast(mosaic.device.type, enabled=False):
                    estimate = base + self.deviation * correction
                    change = one_pass.smoothing(estimate, trunk.float(), noisiness)
                correction = correction + change / self.deviation

        free = torch.maximum(self.unmeasured, holes[..., None]).flatten(3)
        tokens: Tensor = base + self.deviation * free * correction
        batch, rows, columns, _ = tokens.shape
        pixels = tokens.reshape(batch, rows, columns, TOKEN, -1).transpose(2, 3)
        return pixels.reshape(batch, rows * TOKEN, columns * TOKEN, self.shape.channels)


def _filtered(samples: Tensor, filters: Tensor) -> Tensor:
    """Each token's responses, in float32 even under autocast, so that flat fields stay flat."""
    with torch.autocast(samples.device.type, enabled=False):
        return functional.conv2d(samples, filters, stride=TOKEN).permute(0, 2, 3, 1)
