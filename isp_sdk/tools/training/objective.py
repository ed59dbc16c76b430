"""A batch's way through the linear fill, the inpainter and the demosaicer, and its error."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from isp_sdk.network.architecture import TOKEN, WINDOW
from isp_sdk.tools.training.batches import MARGIN, Batch
from isp_sdk.tools.training.bmtnet.network import Network
from isp_sdk.tools.training.checkpoint import AnyNetwork

_BEYOND_RANGE = 0.1  # the weight of an error below black or above white, which clipping hides
_TYPICAL_ERROR = 0.02  # dividing by it brings gradients to the scale of the clipping
_TYPICAL_BENEFIT = 0.2  # of the picked passes, in a window whose contrast is 1
_FAINTEST_ERROR = 0.15  # of the typical one. Under it, no decibel shows
_PREDICTOR_WEIGHT = 0.02  # its gradients must not set the clipping off


class Errors(NamedTuple):
    crops: Tensor
    """Each one's RMS error."""
    loss: Tensor


class DisplayError(nn.Module):
    """Each pixel's squared error in the finished picture."""

    def forward(
        self, estimate: Tensor, scale: Tensor, offset: Tensor, to_display: Tensor, target: Tensor
    ) -> Tensor:
        light = _srgb_decode(estimate.float()) * scale[:, None] - offset[:, None]
        picture = _srgb_encode((light[:, None] * to_display[..., None, None]).sum(dim=2))
        picture = torch.lerp(picture.clamp(0, 1), picture, _BEYOND_RANGE)
        return (picture - target).square().mean(dim=1)


class Objective:
    """`inpainter` is frozen, and runs ahead of a demosaicer."""

    def __init__(self, network: AnyNetwork, inpainter: Network | None) -> None:
        self.network, self.inpainter, self.display_error = network, inpainter, DisplayError()

    def __call__(
        self, batch: Batch | Sequence[Tensor], picked_share: float | None = None
    ) -> Errors:
        network, device = self.network, next(self.network.parameters()).device
        fields = (torch.as_tensor(field, device=device) for field in batch)
        mosaic, holes, fill, edges, noise, inpainted, thumbnail, *display, target = fields
        with torch.no_grad():
            filled = _repeat_edges(_linear_fill(_repeat_edges(mosaic, edges, 3), fill), edges, 2)
            given = filled[:, TOKEN:-TOKEN, TOKEN:-TOKEN]
            if self.inpainter is not None:
                refined = self.inpainter(filled, _hole_map(holes, filled))[..., 0]
                given = torch.where(inpainted[:, None, None], refined, given)
            given = _repeat_edges(given, edges, 1)

        if network.shape.task == "inpaint":
            estimate = network(filled, _hole_map(holes, filled))[:, TOKEN:-TOKEN, TOKEN:-TOKEN, 0]
            error = estimate - mosaic[:, MARGIN:-MARGIN, MARGIN:-MARGIN]
            errors = _root(error.square().mean(dim=(1, 2)) / holes.mean(dim=(1, 2)).clamp(min=1e-3))
            return Errors(errors, errors.mean() / _TYPICAL_ERROR)

        def squared_error(pixels: Tensor) -> Tensor:
            # As planes, since compilers make slow loops over three channels.
            estimate, truth = (each.permute(0, 3, 1, 2).contiguous() for each in (pixels, target))
            squared: Tensor = self.display_error(estimate, *display, truth)
            return squared

        inputs, picking = (given, _hole_map(holes, given), thumbnail), None
        if isinstance(network, Network):
            pixels, picking = network.develop(*inputs, noise, picked_share)
        else:
            pixels = network(*inputs)
        squared = squared_error(pixels)
        errors = _root(squared.mean(dim=(1, 2)))
        loss = errors.mean() / _TYPICAL_ERROR
        if picking and picked_share:
            with torch.no_grad():
                benefit = _benefit(squared_error(picking.before), squared, scale=display[0])
            wrong = (picking.benefit - benefit[picking.windows]) / picking.contrast
            loss = loss + _PREDICTOR_WEIGHT * functional.huber_loss(
                wrong, 0 * wrong.detach(), delta=10
            )
        return Errors(errors, loss)


def _benefit(before: Tensor, after: Tensor, scale: Tensor) -> Tensor:
    """Each window's fall in squared error, as it would be at the brightness that the network sees.

    It is weighed halfway between the crop's RMS error, which is trained, and its decibels. By the
    first alone, a soft picture would get too few passes.
    """
    before, after = (each / scale ** (2 / 2.4) / _TYPICAL_ERROR**2 for each in (before, after))
    overall = after.mean(dim=(1, 2), keepdim=True) + _FAINTEST_ERROR**2
    return _by_window((before - after) / overall**0.75) / _TYPICAL_BENEFIT


def _by_window(values: Tensor) -> Tensor:
    return functional.avg_pool2d(values, TOKEN * WINDOW).flatten()


def _root(squared: Tensor) -> Tensor:
    return (squared + 1e-8).sqrt()


def _srgb_decode(codes: Tensor) -> Tensor:
    curved = (((codes.clamp(min=0.04045) + 0.055) / 1.055).log() * 2.4).exp()
    return curved + (codes - 0.04045).clamp(max=0) / 12.92


def _srgb_encode(light: Tensor) -> Tensor:
    curved = 1.055 * (light.clamp(min=0.0031308).log() / 2.4).exp() - 0.055
    return curved + (light - 0.0031308).clamp(max=0) * 12.92


def _hole_map(holes: Tensor, mosaic: Tensor) -> Tensor:
    return holes.repeat(1, mosaic.shape[1] // TOKEN - 2, mosaic.shape[2] // TOKEN - 2)


def _linear_fill(mosaic: Tensor, fill: Tensor) -> Tensor:
    patches = mosaic.unfold(1, 3 * TOKEN, TOKEN).unfold(2, 3 * TOKEN, TOKEN)
    with torch.autocast(mosaic.device.type, enabled=False):
        tokens = patches.flatten(3).flatten(1, 2) @ fill
    return functional.pixel_shuffle(torch.unflatten(tokens.mT, 2, patches.shape[1:3]), TOKEN)[:, 0]


def _repeat_edges(mosaic: Tensor, frame_edges: Tensor, tokens: int) -> Tensor:
    """Where the frame ends, the margin repeats the last whole token, as it does in a pipeline."""
    for axis in (1, 2):
        size, margin = mosaic.shape[axis], tokens * TOKEN
        index = torch.arange(size, device=mosaic.device)
        starts, ends = frame_edges[:, axis - 1, :1], frame_edges[:, axis - 1, 1:]
        source = torch.where(starts & (index < margin), margin + index % TOKEN, index)
        last = size - margin - TOKEN
        source = torch.where(ends & (index >= size - margin), last + index % TOKEN, source)
        mosaic = mosaic.gather(axis, source.unsqueeze(3 - axis).expand_as(mosaic))
    return mosaic
