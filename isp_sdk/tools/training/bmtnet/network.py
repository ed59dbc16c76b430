"""The network: a least-squares estimate, corrected by float filters that a binary trunk steers.

The inpainter and the demosaicer are both this class, in different sizes.
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from isp_sdk.core.cfa import DEFAULT_EVENT_SITES, FAMILIES
from isp_sdk.filters.demosaicing.wiener import Matrix, Patch
from isp_sdk.network.architecture import CONTRAST_FLOOR, TOKEN, WINDOW, Architecture, Grid
from isp_sdk.tools.training.bmtnet.binary import normalise, sign
from isp_sdk.tools.training.bmtnet.convolution import convolve
from isp_sdk.tools.training.bmtnet.denoising import Shrinkage, Smoothing
from isp_sdk.tools.training.bmtnet.encoder import Encoder
from isp_sdk.tools.training.bmtnet.passes import FloatLayer, Pass, Surround
from isp_sdk.tools.training.bmtnet.picking import Predictor, interleaved
from isp_sdk.tools.training.bmtnet.windows import join_windows, split_windows


class Picking(NamedTuple):
    """What the predictor learns from."""

    before: Tensor
    """The pixels without the picked passes."""
    windows: Tensor
    """The numbers of those that were picked."""
    benefit: Tensor
    """As foretold for each of those."""
    contrast: Tensor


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
        self.register_buffer("unmeasured", torch.tensor(shape.unmeasured()).float(), False)
        self.context = FloatLayer(3 + TOKEN * TOKEN, shape.width)
        self.passes = nn.ModuleList(Pass(shape, index) for index in range(len(shape.passes)))
        self.encoder = Encoder() if shape.encoder else None
        self.shrinkage = Shrinkage(shape, shape.denoising) if shape.denoising else None
        self.bank = FloatLayer(samples - 3, shape.filters + shape.probes) if shape.bank else None
        self.predictor = Predictor() if shape.picked_passes else None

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
        return self.develop(mosaic, holes, thumbnail, noise)[0]

    def develop(
        self,
        mosaic: Tensor,
        holes: Tensor,
        thumbnail: Tensor | None,
        noise: Tensor | None,
        picked_share: float | None = None,
    ) -> tuple[Tensor, Picking | None]:
        """As `forward`. Training states the share of the windows that are picked."""
        shape, unused = self.shape, TOKEN - self.shape.reach
        seen = mosaic[:, None, unused : -unused or None, unused : -unused or None]
        holes = functional.pixel_unshuffle(holes[:, None], TOKEN).permute(0, 2, 3, 1)
        analysed = _filtered(seen, self.analysis)
        detail, means = analysed[..., :-3], analysed[..., -3:]
        trunk = self.context(torch.cat([4 * means - 2, holes], dim=-1))
        working_type, trunk = trunk.dtype, trunk.float()
        embedding = self.encoder(thumbnail) if self.encoder else None
        free = torch.maximum(self.unmeasured, holes[..., None])
        if self.shrinkage:
            with torch.autocast(mosaic.device.type, enabled=False):
                base, detail, contrast, context, noisiness, doubt = self.shrinkage(
                    detail, means, noise, self.deviation
                )
            trunk = trunk + context
            if self.shrinkage.constants.corrects_measured:
                free = torch.maximum(free, doubt[..., None, :])
        else:
            base = _filtered(seen, self.base)
            contrast = detail.square().mean(dim=-1, keepdim=True).sqrt() + CONTRAST_FLOOR
            detail = detail / contrast

        shared: tuple[Tensor, ...] = (detail.to(working_type),)  # spares each pass a conversion
        if self.bank:
            parts = torch.split(self.bank.weight, [shape.filters, shape.probes])
            shared = tuple(convolve(shared[0], weight) for weight in parts)
        correction = torch.zeros_like(base)
        for one_pass in self.passes[: shape.full_passes]:
            trunk, correction = one_pass(shared, contrast, trunk, correction, embedding)
            if isinstance(one_pass.smoothing, Smoothing):
                with torch.autocast(mosaic.device.type, enabled=False):
                    estimate = base + self.deviation * correction
                    change = one_pass.smoothing(estimate, trunk, noisiness)
                correction = correction + change / self.deviation

        unit = self.deviation * free.flatten(3)
        tokens = base + unit * correction
        if self.predictor is None:
            return _as_pixels(tokens), None
        grid = Grid(WINDOW)
        contrasts = split_windows(contrast, grid)
        benefit = self.predictor(split_windows(trunk.detach(), grid), contrasts)
        if picked_share is None:
            picked, weights = self.predictor.pick(benefit)
        else:
            picked, weights = self.predictor.pick_share(benefit, picked_share)
        if not len(picked):
            return _as_pixels(tokens), None
        added = self._picked_passes(picked, shared, contrast, trunk, correction)
        windows = added.new_zeros(len(benefit), *added.shape[1:])
        windows = windows.index_copy(0, picked, added * weights[:, None, None])
        refined = tokens + unit * join_windows(windows, tokens, grid)
        before, usual = _as_pixels(tokens.detach()), contrasts[picked].mean(dim=(1, 2))
        return _as_pixels(refined), Picking(before, picked, benefit[picked], usual)

    def _picked_passes(
        self,
        picked: Tensor,
        bank: tuple[Tensor, ...],
        contrast: Tensor,
        trunk: Tensor,
        correction: Tensor,
    ) -> Tensor:
        """What they add to each window. No window hears of another's, so any may be left out."""
        count, signs = len(picked), sign(normalise(trunk.detach()).to(bank[0].dtype))
        signs = interleaved(signs, picked, margin=1, fill=-1)
        signs[:, 1:-1, count:-count] = 0
        surround = Surround(signs, interleaved(correction, picked, margin=1))
        bank = tuple(interleaved(part, picked) for part in bank)
        contrast, trunk = interleaved(contrast, picked), interleaved(trunk, picked)
        added = correction.new_zeros(*trunk.shape[:3], correction.shape[3])
        for one_pass in self.passes[self.shape.full_passes :]:
            trunk, added = one_pass(bank, contrast, trunk, added, None, surround)
        return added.reshape(WINDOW * WINDOW, count, -1).transpose(0, 1)


def _as_pixels(tokens: Tensor) -> Tensor:
    batch, rows, columns, _ = tokens.shape
    pixels = tokens.reshape(batch, rows, columns, TOKEN, -1).transpose(2, 3)
    return pixels.reshape(batch, rows * TOKEN, columns * TOKEN, -1)


def _filtered(samples: Tensor, filters: Tensor) -> Tensor:
    """Each token's responses, in float32 even under autocast, so that flat fields stay flat."""
    with torch.autocast(samples.device.type, enabled=False):
        return functional.conv2d(samples, filters, stride=TOKEN).permute(0, 2, 3, 1).contiguous()
