"""The graphs of `event_inpaint` and `demosaic`, with the choice of a network by the noise."""

import math
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from isp_sdk.api.graphs.shading import colour_shading
from isp_sdk.core.cfa import CFA
from isp_sdk.filters.linear import _demosaicer, _filler, block_shape
from isp_sdk.filters.wiener import MAX_REACH
from isp_sdk.graph.bmtnet import LiveNoise, NetworkGraph, Shading
from isp_sdk.graph.operators import at_least, blend, concatenate, largest, to_pixels
from isp_sdk.graph.pictures import (
    block_kernel,
    filtered_blocks,
    repeated,
    square_side,
    srgb_decoded,
    srgb_encoded,
)
from isp_sdk.graph.tensor import Array, Tensor
from isp_sdk.network.catalogue import (
    denoising_weights,
    shipped_model,
    weights_for,
    weights_for_other_sites,
)
from isp_sdk.network.denoising import FAINT_NOISE, Noise
from isp_sdk.network.model_file import ModelFile
from isp_sdk.pipeline.graph_step import GraphSource, GraphStep
from isp_sdk.stages import Demosaic, EventInpaint
from isp_sdk.stages.demosaic import _NEGLIGIBLE_NOISE
from isp_sdk.stages.noise import _GREY, REMOVED, FoundNoise, stated_noise

_FAINT, _STRONG = (Noise(np.zeros(3), np.full(3, FAINT_NOISE * share)) for share in (0.5, 2))


def filled_holes(source: GraphSource) -> GraphStep:
    """By least squares."""
    cfa = _pattern(source)
    side = math.lcm(*block_shape(cfa))
    return GraphStep(_filled(source.samples, cfa), halo=MAX_REACH + side, alignment=side)


def event_inpaint(stage: EventInpaint, source: GraphSource) -> GraphStep:
    cfa = _pattern(source)
    if not cfa.events or source.metadata.events_filled:
        return GraphStep(source.samples)
    step = replace(filled_holes(source), metadata=replace(source.metadata, events_filled=True))
    path = _own_model(stage.model) or shipped_model(stage.model, cfa.family)
    if not (path and cfa.family == "quad"):
        return step
    network = NetworkGraph(ModelFile.load(path), cfa)
    return replace(
        step,
        samples=network(step.samples),  # it leaves measured samples as they are
        halo=step.halo + network.halo,
        alignment=math.lcm(step.alignment, network.shape.alignment),
    )


def demosaic(stage: Demosaic, source: GraphSource, shading: Shading | None = None) -> GraphStep:
    """`shading` stands in for the gain maps that the source's metadata lists."""
    if source.metadata.shading and not shading:
        shading = partial(colour_shading, source)
    demosaicer = _Demosaicer(stage, source, shading)
    pixels, note = demosaicer.pixels(), ""
    if stage.denoise and not demosaicer.denoises:
        note = (
            f"has no denoising weights for {source.metadata.cfa} under {stage.model}, and its "
            "other denoiser needs the whole frame first, so the graph leaves the noise in."
        )
    elif stage.denoise and stage.noise == "estimate":
        note = "needs the whole frame to estimate the noise, so the graph takes its `noise` input."
    return GraphStep(
        pixels,
        replace(source.metadata, noise=REMOVED) if demosaicer.denoises else None,
        demosaicer.halo,
        demosaicer.alignment,
        note=note,
    )


class _Demosaicer:
    """Follows `Demosaic.prepare` and `Model.bands`, with the noise known only as the graph runs."""

    def __init__(self, stage: Demosaic, source: GraphSource, shading: Shading | None) -> None:
        self._source, self._strength, self._shading = source, stage.denoise, shading
        self._cfa = cfa = _pattern(source)
        self.halo, self.alignment = MAX_REACH, math.lcm(*block_shape(cfa))
        self._clean = self._faint = self._strong = None
        if own := _own_model(stage.model):
            self._clean = own
            if ModelFile.load(own).contract.architecture.denoising:
                self._faint = self._strong = own
        elif stage.model != "linear":
            name = stage.model if weights_for(stage.model, cfa) else "bmtnet"
            other = None if source.metadata.rendered else weights_for_other_sites(name, cfa)
            self._clean = other or weights_for(name, cfa)
            self._faint, self._strong = (denoising_weights(name, cfa, n) for n in (_FAINT, _STRONG))
        self.denoises = bool(stage.denoise and self._strong)
        setting = "auto" if stage.noise == "estimate" else stage.noise
        self._stated = stated_noise(setting, source.metadata) or FoundNoise(0, 0, "none")
        self._noise = source.graph.control("noise", self._stated[:2])

    def pixels(self) -> Tensor:
        if not self.denoises:
            return self._without_noise()
        if not self._source.may_branch:
            is_noisy = self._stated.deviation * self._strength > _NEGLIGIBLE_NOISE
            return self._with_noise() if is_noisy else self._without_noise()
        deviation = _at_grey(self._noise[:1], self._noise[1:]) * self._strength
        is_noisy_now = at_least(deviation, _NEGLIGIBLE_NOISE)
        return self._source.graph.choose(is_noisy_now, self._with_noise, self._without_noise)

    def _without_noise(self) -> Tensor:
        mosaic, cfa = self._source.samples, self._cfa
        if self._clean is None:
            bank = _demosaicer(cfa, not self._source.metadata.rendered)
            return _filtered_encoded(mosaic, cfa, block_kernel(bank))
        network = self._network(self._clean)
        if not network.shape.denoising:
            return network(mosaic)
        zero = self._noise[:1].reshape(1, 1, 1, 1) * 0
        measured = (cfa.colours(*cfa.shape) == np.arange(3)[:, None, None]) & ~cfa.holes(*cfa.shape)
        planes = [repeated(tile, mosaic).reshape(*mosaic.shape) for tile in measured]
        return blend(
            network(mosaic, LiveNoise(zero, zero, zero, None)), mosaic, concatenate(planes)
        )

    def _with_noise(self) -> Tensor:
        source, strength, faint, strong = self._source, self._strength, self._faint, self._strong
        assert faint and strong
        gains = source.gains.reshape(1, 3, 1, 1) * source.metadata.scale
        shot, read = self._noise[:1] * strength**2 * gains, self._noise[1:] * strength * gains
        is_strong = at_least(_at_grey(shot[:, 1:2], read[:, 1:2]), FAINT_NOISE)
        denoised = partial(self._denoised, shot=shot, read=read, is_strong=is_strong)
        if source.may_branch and faint != strong:
            return source.graph.choose(is_strong, lambda: denoised(strong), lambda: denoised(faint))
        stated = self._stated
        usual = Noise.of(stated.shot * strength**2, stated.read * strength, source.metadata)
        return denoised(faint if usual.is_faint else strong)

    def _denoised(self, path: Path, shot: Tensor, read: Tensor, is_strong: Tensor) -> Tensor:
        source, cfa = self._source, self._cfa
        network = self._network(path, MAX_REACH + max(block_shape(cfa)) if cfa.events else 0)
        constants = network.shape.denoising
        assert constants
        worst_shot, worst_read = (largest(part.reshape(1, 1, 1, 3)) for part in (shot, read))
        foot = worst_read * constants.foot_per_read + worst_shot * constants.foot_per_shot
        mosaic = source.samples + foot
        if cfa.events:  # under strong noise, least squares beat the inpainter
            mosaic = blend(mosaic, _filled(mosaic, cfa), is_strong)
        return network(mosaic, LiveNoise(shot, read, foot, self._shading)) - foot

    def _network(self, path: Path, refilling: int = 0) -> NetworkGraph:
        network = NetworkGraph(ModelFile.load(path), self._cfa)
        self.halo = max(self.halo, network.halo + refilling)
        self.alignment = math.lcm(self.alignment, network.shape.alignment)
        return network


def _at_grey(shot: Tensor, read: Tensor) -> Tensor:
    return (shot * _GREY + read**2) ** 0.5


def _pattern(source: GraphSource) -> CFA:
    assert source.metadata.cfa
    return source.metadata.cfa


def _own_model(model: str) -> Path | None:
    """A stage holds a shipped model's name, or an absolute path."""
    return Path(model) if Path(model).is_absolute() else None


def _filled(mosaic: Tensor, cfa: CFA) -> Tensor:
    """As `fill_linearly`: one filter, which passes the measured samples through."""
    height, width = block_shape(cfa)
    kernel = np.zeros((height, width, 1, height + 2 * MAX_REACH, width + 2 * MAX_REACH))
    for y, x in np.ndindex(height, width):
        kernel[y, x, 0, y + MAX_REACH, x + MAX_REACH] = 1
    kernel[cfa.holes(height, width)] = block_kernel(_filler(cfa))
    return _filtered_encoded(mosaic, cfa, kernel.reshape(-1, *kernel.shape[2:]))


def _filtered_encoded(mosaic: Tensor, cfa: CFA, kernel: Array) -> Tensor:
    side, (height, width) = square_side(block_shape(cfa), cfa), mosaic.shape[2:]
    pixels = to_pixels(filtered_blocks(srgb_encoded(mosaic), cfa, kernel, side), side)
    return srgb_decoded(pixels[:, :, :height, :width])
