"""Layers whose activations and weights are both ±1. The sign of 0 is +1, in every engine."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from isp_sdk.network.architecture import NORM_EPSILON
from isp_sdk.tools.training.bmtnet.convolution import convolve

LATENT_SCALE = 0.05
"""The size of a fresh latent weight, which sets how many steps it takes to flip."""


def sign(values: Tensor, *, clip_gradient: bool = True) -> Tensor:
    """±1. Gradients pass straight through, by default only where the value lies within ±1."""
    # Arithmetic, because comparisons and `where` are several times slower on a CPU.
    hard = values.detach().sign().add_(0.5).sign_()
    if not (torch.is_grad_enabled() and values.requires_grad):
        return hard
    passed: Tensor = _StraightThrough.apply(values, hard, clip_gradient)  # type: ignore[no-untyped-call]
    return passed


class _StraightThrough(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, values: Tensor, hard: Tensor, clip: bool) -> Tensor:
        ctx.save_for_backward(values if clip else None)
        return hard

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor, None, None]:
        (values,), (gradient,) = ctx.saved_tensors, gradients
        if values is not None:
            gradient = torch.ops.aten.hardtanh_backward(gradient, values, -1.0, 1.0)
        return gradient, None, None


def normalise(features: Tensor) -> Tensor:
    """Layer norm. The next layer's thresholds or weights stand in for its affine part."""
    return functional.layer_norm(features, [int(features.shape[-1])], eps=NORM_EPSILON)


class BinaryLayer(nn.Module):
    """sign(input - threshold) through a 1×1 or 3×3 kernel of signs, then a scale and a bias."""

    def __init__(self, inputs: int, outputs: int, size: int = 1, gain: float = 1.0) -> None:
        super().__init__()
        self.threshold = nn.Parameter(torch.zeros(inputs))
        self.signs = nn.Parameter(LATENT_SCALE * torch.randn(outputs, size, size, inputs))
        self.scale = nn.Parameter(torch.full((outputs,), gain))
        self.bias = nn.Parameter(torch.zeros(outputs))
        self.margin = size // 2
        self.fan_in = size * size * inputs

    def forward(self, features: Tensor, surround: Tensor | None = None) -> Tensor:
        """`surround` holds the signs around a window, and zeros inside it."""
        bits = sign(features - self.threshold)
        if self.margin and surround is None:
            # One bit can't hold a zero, so the map is surrounded by -1.
            bits = functional.pad(bits, (0, 0) + (self.margin,) * 4, value=-1.0)
        sums = convolve(bits, sign(self.signs, clip_gradient=False), surround=surround)
        return torch.addcmul(self.bias, sums, self.scale * self.fan_in**-0.5)
