"""A batch's way through the linear fill, the inpainter and the demosaicer, and its error."""

import torch
from torch import Tensor
from torch.nn import functional

from isp_sdk.bmtnet.network import Network
from isp_sdk.runtime.architecture import TOKEN
from isp_sdk.training.batches import MARGIN, Batch
from isp_sdk.training.checkpoint import AnyNetwork


def crop_errors(batch: Batch, network: AnyNetwork, inpainter: Network | None) -> Tensor:
    """Each crop's RMS error. `inpainter` is frozen, and runs ahead of a demosaicer."""
    mosaic, holes, fill, edges, target, to_display, thumbnail = (
        torch.from_numpy(field).to(next(network.parameters()).device) for field in batch
    )
    with torch.no_grad():
        filled = _linear_fill(_repeat_edges(mosaic, edges, 3), fill)
        filled = _repeat_edges(filled, edges, 2)
        if inpainter is None:
            inpainted = filled[:, TOKEN:-TOKEN, TOKEN:-TOKEN]
        else:
            inpainted = inpainter(filled, _hole_map(holes, filled))[..., 0]

    if network.shape.task == "inpaint":
        estimate = network(filled, _hole_map(holes, filled))[:, TOKEN:-TOKEN, TOKEN:-TOKEN, 0]
        error = estimate - mosaic[:, MARGIN:-MARGIN, MARGIN:-MARGIN]
        squared = error.square().mean(dim=(1, 2)) / holes.mean(dim=(1, 2)).clamp(min=1e-3)
    else:
        inpainted = _repeat_edges(inpainted, edges, 1)
        error = network(inpainted, _hole_map(holes, inpainted), thumbnail) - target
        with torch.autocast(error.device.type, enabled=False):
            squared = (error.flatten(1, 2) @ to_display.mT).square().mean(dim=(1, 2))
    errors: Tensor = (squared + 1e-8).sqrt()
    return errors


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
