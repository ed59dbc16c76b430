"""One round of correction: float filters, steered by the binary trunk."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from isp_sdk.network.architecture import FULL_PASSES, TOKEN, Architecture
from isp_sdk.tools.training.bmtnet.binary import normalise
from isp_sdk.tools.training.bmtnet.blocks import make_block
from isp_sdk.tools.training.bmtnet.convolution import convolve
from isp_sdk.tools.training.bmtnet.denoising import Smoothing


class FloatLayer(nn.Module):
    """A float convolution without a bias, so that no detail gives no response."""

    def __init__(self, inputs: int, outputs: int, size: int = 1, gain: float = 0.6) -> None:
        super().__init__()
        deviation = gain * (size * size * inputs) ** -0.5
        self.weight = nn.Parameter(deviation * torch.randn(outputs, size, size, inputs))

    def forward(self, features: Tensor, surround: Tensor | None = None) -> Tensor:
        kernel = self.kernel()
        return convolve(features, kernel, kernel.shape[1] // 2, surround)

    def kernel(self) -> Tensor:
        return self.weight


class PixelFilters(FloatLayer):
    """Filters on the pixels of a token, and on those within half a token of it."""

    def __init__(self, channels: int, outputs: int) -> None:
        super().__init__(channels, outputs, size=2 * TOKEN)

    def kernel(self) -> Tensor:
        whole_tokens = functional.pad(self.weight, (0, 0) + (TOKEN // 2,) * 4)
        return whole_tokens.reshape(len(self.weight), 3, TOKEN, 3, -1).transpose(2, 3).flatten(3)


class Surround(NamedTuple):
    """Windows with a margin of one token, as the full passes left them."""

    signs: Tensor
    """Of the normalised trunk. Zero inside the window."""
    correction: Tensor


class Pass(nn.Module):
    """All but the first also look at the correction so far."""

    def __init__(self, shape: Architecture, index: int) -> None:
        super().__init__()
        outputs, inputs = TOKEN * TOKEN * shape.channels, shape.response_inputs(index)
        self.flat_contrast = shape.flat_contrast if index >= FULL_PASSES else 0.0
        self.bank, self.split = shape.bank, [shape.filters, shape.probes]
        self.feedback: FloatLayer | None = None
        if index and shape.bank:
            self.feedback = PixelFilters(shape.channels, shape.feedback)
        elif index:
            self.feedback = FloatLayer(outputs, shape.feedback, size=3)
        self.respond = FloatLayer(inputs, shape.filters + shape.probes) if inputs else None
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
        detail: tuple[Tensor, ...],
        contrast: Tensor,
        trunk: Tensor,
        correction: Tensor,
        embedding: Tensor | None = None,
        surround: Surround | None = None,
    ) -> tuple[Tensor, Tensor]:
        """`detail` is the bank's responses and its probes or, without a bank, the detail itself.

        With a `surround`, the maps are picked windows, and `correction` is what they have added.
        """
        fed = []
        if self.feedback:
            seen = self.feedback(correction, surround and surround.correction)
            fed = [(seen / contrast).to(detail[0].dtype)]
        responses, probes = self._responses(detail, fed)
        busy = (contrast >= self.flat_contrast).to(contrast.dtype) if self.flat_contrast else 1.0
        trunk = trunk + busy * self.sense(probes.abs()) + contrast.log() * self.contrast_weight
        for block in self.blocks:
            trunk = block(trunk, surround=surround.signs) if surround else block(trunk, embedding)
        gates = self.gate(normalise(trunk))
        steered = (gates + self.gate_bias.to(gates.dtype)) * responses
        return trunk, torch.addcmul(correction, busy * contrast, self.correct(steered))

    def _responses(self, detail: tuple[Tensor, ...], fed: list[Tensor]) -> tuple[Tensor, ...]:
        if self.respond is None:
            return detail
        # Two products, as splitting one's result makes the backward pass copy it.
        inputs = fed[0] if self.bank else torch.cat([*detail, *fed], dim=-1)
        own = [convolve(inputs, weight) for weight in torch.split(self.respond.weight, self.split)]
        return tuple(map(torch.add, own, detail) if self.bank else own)
