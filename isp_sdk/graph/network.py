"""A model file on a mosaic, with all that `network.model.Model` does around the network."""

import math
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from isp_sdk.core.cfa import CFA, FAMILIES
from isp_sdk.core.errors import ConfigError
from isp_sdk.core.framing import Shape
from isp_sdk.filters.borders import Margins
from isp_sdk.filters.demosaicing.linear import block_shape
from isp_sdk.graph.bmtnet import bmtnet
from isp_sdk.graph.brightness import smooth_gain
from isp_sdk.graph.linear import filled_codes
from isp_sdk.graph.operators import at_least, blend, concatenate
from isp_sdk.graph.pictures import (
    as_tensor,
    extended,
    measured_sites,
    phases,
    repeated,
    spread,
    srgb_decoded,
    srgb_encoded,
    tents,
)
from isp_sdk.graph.shrinkage import TokenNoise
from isp_sdk.graph.step import GraphStep
from isp_sdk.graph.tensor import Array, Graph, Tensor, Value
from isp_sdk.graph.tokens import as_map, pixels_as_tokens, tokens_as_pixels
from isp_sdk.graph.weights import Weights
from isp_sdk.network.architecture import TOKEN, Architecture
from isp_sdk.network.catalogue import inpainter_for
from isp_sdk.network.denoising import FAINT_NOISE, LOST_LIGHT
from isp_sdk.network.model import tiling_of
from isp_sdk.network.model_file import Contract, ModelFile

_GREY = 0.18


class GainGrid(NamedTuple):
    """The lens shading that has raised the noise."""

    gains: Value
    """3 × rows × columns, from edge to edge of the frame."""
    frame_shape: Shape
    origin: Value
    """The mosaic's top and left in that frame."""

    def at(self, graph: Graph, *lines: Array) -> Tensor:
        def weights(axis: int) -> Any:
            shares = (self.origin[axis : axis + 1] + (lines[axis] + 0.5)) / self.frame_shape[axis]
            nodes = self.gains.shape[1 + axis]
            return tents(as_tensor(graph, shares * (nodes - 1)), nodes)

        return spread(graph, weights(0), self.gains, weights(1)).reshape(1, 3, *map(len, lines))


class GraphNoise(NamedTuple):
    """As `network.denoising.Noise`, with `shot` and `read` as 1 × 3 × 1 × 1."""

    shot: Tensor
    read: Tensor
    shading: GainGrid | None
    frames: Tensor | None = None
    """For each pixel."""

    def is_strong(self) -> Tensor:
        return at_least(deviation_at_grey(self.shot[:, 1:2], self.read[:, 1:2]), FAINT_NOISE)


def deviation_at_grey(shot: Any, read: Any) -> Any:
    """Of numbers or of tensors."""
    return (shot * (_GREY * 1024) + (read * 32) ** 2) ** 0.5 / 32  # scaled up for float16


def network_graph(
    mosaic: Tensor,
    cfa: CFA,
    path: Path,
    noise: GraphNoise | None = None,
) -> GraphStep:
    """An inpainter's mosaic or a demosaicer's RGB, from a mosaic whose holes hold estimates.

    Only a denoising network takes `noise`. Without it, measured samples pass through.
    """
    model = path, path.stat().st_mtime_ns, cfa
    network = _network(*model)
    shape, inpainter = network.shape, network.inpainter.shape if network.inpainter else None
    size = 1, shape.channels, *mosaic.shape[2:]
    halo, alignment = tiling_of(shape, cfa, bool(noise or shape.level), inpainter)
    pixels = mosaic.graph.part(_nodes, size, mosaic, noise, *model)
    alignment = math.lcm(alignment, *block_shape(cfa))
    return GraphStep(pixels, halo=halo, alignment=alignment, refills_holes=bool(shape.level))


@lru_cache(maxsize=8)
def _network(path: Path, _modified: int, cfa: CFA) -> "NetworkGraph":
    return NetworkGraph.of(ModelFile.load(path), cfa)


def _nodes(mosaic: Tensor, noise: GraphNoise | None, *model: Any) -> Tensor:
    return _network(*model)(mosaic, noise)


class NetworkGraph:
    """A demosaicer or an inpainter, for one pattern at any phase."""

    def __init__(self, contract: Contract, weights: Weights, cfa: CFA) -> None:
        shape, path = contract.architecture, inpainter_for(contract, cfa)
        if not isinstance(shape, Architecture) or shape.encoder or shape.views > 1:
            raise ConfigError(
                "a network with an encoder or several views has no graph from mosaic to RGB. "
                "Use bmtnet or bmtnet-fast."
            )
        if (phase := cfa.phase_in(FAMILIES[shape.family])) is None:
            raise ConfigError(
                f"its model is for {shape.family} sensors, and the pattern is {cfa}. "
                "Use a model that was trained for this pattern."
            )
        self.shape, self._weights, self._cfa, self._phase = shape, weights, cfa, phase
        self.inpainter = NetworkGraph.of(ModelFile.load(path), cfa) if path else None

    @staticmethod
    def of(file: ModelFile, cfa: CFA) -> "NetworkGraph":
        return NetworkGraph(file.contract, Weights(file.weights), cfa)

    def __call__(self, mosaic: Tensor, noise: GraphNoise | None = None) -> Tensor:
        """From and to linear light."""
        cfa, level, constants = self._cfa, self.shape.level, self.shape.denoising
        if not constants:
            return self._developed(srgb_encoded(mosaic), None)
        zero = mosaic[:, :, :1, :1].reshape(1, 1, 1) * 0
        stated, given = TokenNoise(zero, zero, zero), mosaic
        if noise:
            shot, read = (part.reshape(1, 1, 3) for part in noise[:2])
            foot = read.max(2) * constants.foot_per_read + shot.max(2) * constants.foot_per_shot
            grid = noise.shading
            raised = as_map(grid.at(mosaic.graph, *self._middles(mosaic))) if grid else 1
            count = self._by_token(noise.frames) if noise.frames else 1
            stated = TokenNoise(shot * raised / count, read * raised / count**0.5, foot)
            mosaic = mosaic + foot
        if level:
            codes, gain = self._lifted(mosaic, level)
            lift = self._by_token(gain)
            lifted = TokenNoise(*(part * lift for part in stated))
            lost = noise.read * LOST_LIGHT / (noise.frames or 1) ** 0.5 if noise else 0
            return self._developed(codes, lifted) / gain - (stated.foot - lost)
        codes = srgb_encoded(mosaic)
        if noise and cfa.events:
            codes = blend(codes, filled_codes(codes, cfa), noise.is_strong())
        pixels = self._developed(codes, stated) - stated.foot
        if noise:
            return pixels
        measured = measured_sites(cfa, *cfa.shape)
        planes = concatenate([repeated(tile, mosaic).reshape(*mosaic.shape) for tile in measured])
        return blend(pixels, given, planes)

    def _lifted(self, mosaic: Tensor, level: float) -> tuple[Tensor, Tensor]:
        """Gamma-encoded after the smooth gain, with its holes filled; and that gain."""
        gain = smooth_gain(mosaic, self._cfa, level)
        codes = srgb_encoded(mosaic * gain)
        codes = filled_codes(codes, self._cfa) if self._cfa.events else codes
        return self.inpainter._estimate(codes, None) if self.inpainter else codes, gain

    def _developed(self, codes: Tensor, noise: TokenNoise | None) -> Tensor:
        """Linear light, from a gamma-encoded mosaic."""
        return srgb_decoded(self._estimate(codes, noise))

    def _estimate(self, codes: Tensor, noise: TokenNoise | None) -> Tensor:
        (height, width), (top, left) = codes.shape[2:], self._phase
        padded = extended(codes, self._cfa, (TOKEN, TOKEN), self._margins(codes, TOKEN))
        samples, holes = pixels_as_tokens(padded), self._holes(codes)
        tokens = bmtnet(self.shape, self._weights, samples, holes, noise)
        return tokens_as_pixels(tokens)[:, :, top : top + height, left : left + width]

    def _by_token(self, plane: Tensor) -> Tensor:
        """Its value at each token's middle."""
        whole = extended(plane, self._cfa, (1, 1), self._margins(plane, 0))
        return as_map(whole[:, :, TOKEN // 2 :: TOKEN, TOKEN // 2 :: TOKEN])

    def _margins(self, mosaic: Tensor, reach: int) -> Margins:
        """To whole windows that start at red, and `reach` beyond."""
        down, across = (
            (reach + start, reach + -(start + size) % self.shape.alignment)
            for start, size in zip(self._phase, mosaic.shape[2:], strict=True)
        )
        return down, across

    def _middles(self, mosaic: Tensor) -> list[Array]:
        """The rows and the columns of the mosaic in which the tokens have their middles."""
        return [
            np.arange(TOKEN // 2 - before, size + after, TOKEN)
            for size, (before, after) in zip(
                mosaic.shape[2:], self._margins(mosaic, 0), strict=True
            )
        ]

    def _holes(self, mosaic: Tensor) -> Value:
        cfa = self._cfa.shifted(-self._phase[0], -self._phase[1])
        rows, columns = (int(np.lcm(size, TOKEN)) // TOKEN for size in cfa.shape)
        holes = cfa.holes(rows * TOKEN, columns * TOKEN).reshape(rows, TOKEN, columns, TOKEN)
        flags = holes.transpose(1, 3, 0, 2).reshape(-1, rows, columns).astype(np.float32)
        if rows == columns == 1:
            return flags.ravel()
        down, across = (len(lines) for lines in self._middles(mosaic))
        by_token = spread(mosaic.graph, phases(down, rows), flags, phases(across, columns))
        return by_token.transpose(1, 2, 0)
