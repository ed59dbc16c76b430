"""A batch's way through the linear fill, the inpainter and the demosaicer, and its error."""

import torch
from torch import Tensor
from torch.nn import functional

from isp_sdk.network.architecture import TOKEN
from isp_sdk.network.denoising import FOOT
from isp_sdk.tools.training.batches import MARGIN, Batch
from isp_sdk.tools.training.bmtnet.network import Network
from isp_sdk.tools.training.checkpoint import AnyNetwork

_BEYOND_RANGE = 0.1  # the weight of an error below black or above white, which clipping hides


def crop_errors(batch: Batch, network: AnyNetwork, inpainter: Network | None) -> Tensor:
    """Each crop's RMS error. `inpainter` is frozen, and runs ahead of a demosaicer."""
    mosaic, holes, fill, edges, target, to_display, thumbnail, noise, faint = (
        torch.from_numpy(field).to(next(network.parameters()).device) for field in batch
    )
    with torch.no_grad():
        filled = _linear_fill(_repeat_edges(mosaic, edges, 3), fill)
        filled = _repeat_edges(filled, edges, 2)
        inpainted = filled[:, TOKEN:-TOKEN, TOKEN:-TOKEN].clone()
        # The inpainter takes strong noise for detail, so there the linear fill stays.
        if inpainter is not None and faint.any():
            chosen = filled[faint]
            inpainted[faint] = inpainter(chosen, _hole_map(holes[faint], chosen))[..., 0]

    if network.shape.task == "inpaint":
        estimate = network(filled, _hole_map(holes, filled))[:, TOKEN:-TOKEN, TOKEN:-TOKEN, 0]
        error = estimate - mosaic[:, MARGIN:-MARGIN, MARGIN:-MARGIN]
        squared = error.square().mean(dim=(1, 2)) / holes.mean(dim=(1, 2)).clamp(min=1e-3)
    elif network.shape.denoising:
        inpainted, noise = _repeat_edges(inpainted, edges, 1), noise[:, None, None]
        estimate = network(inpainted, _hole_map(holes, inpainted), thumbnail, noise)
        with torch.autocast(estimate.device.type, enabled=False):
            light = _srgb_decode(estimate) - noise[..., FOOT, None]
            picture = _srgb_encode(light.flatten(1, 2) @ to_display.mT)
            picture = torch.lerp(picture.clamp(0, 1), picture, _BEYOND_RANGE)
            squared = (picture - target.flatten(1, 2)).square().mean(dim=(1, 2))
    else:
        inpainted = _repeat_edges(inpainted, edges, 1)
        error = network(inpainted, _hole_map(holes, inpainted), thumbnail) - target
        with torch.autocast(error.device.type, enabled=False):
            squared = (error.flatten(1, 2) @ to_display.mT).square().mean(dim=(1, 2))
    errors: Tensor = (squared + 1e-8).sqrt()
    return errors


def _srgb_decode(codes: Tensor) -> Tensor:
    curved = (((codes.clamp(min=0.04045) + 0.055) / 1.055).log() * 2.4).exp()
    return curved + (codes - 0.04045).clamp(max=0) / 12.92


def _srgb_encode(light: Tensor) -> Tensor:
    curved = 1.055 * (light.clamp(min=0.0031308).log() / 2.4).exp() - 0.055
    return curved + (light - 0.0031308).clamp(max=0) * 12.92


def _hole_map(holes: Tensor, mosaic: Tensor) -> Tensor:
    return holes.repeat(1, mosaic.shape[1] // TOKEN - 2, mosaic.shape[2] // TOKEN - 2)


def _linear_fill(mosaic: Tensor, fill: Tensor) -> Tensor:
    kernels = fill.mT.reshape(-1, 1, 3 * TOKEN, 3 * TOKEN)
    with torch.autocast(mosaic.device.type, enabled=False):
        tokens = functional.conv2d(mosaic[None], kernels, stride=TOKEN, groups=len(mosaic))
    return functional.pixel_shuffle(tokens, TOKEN)[0]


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
