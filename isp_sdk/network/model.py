"""A model in an engine, for a mosaic of any size and phase."""

import math
from collections.abc import Iterator
from functools import lru_cache
from itertools import product
from pathlib import Path
from typing import Literal, Protocol

import numpy as np

from isp_sdk.core.cfa import CFA, FAMILIES
from isp_sdk.core.errors import ConfigError
from isp_sdk.core.geometry import Rect
from isp_sdk.filters.borders import Extended, Floats
from isp_sdk.filters.demosaicing.linear import block_shape, fill_linearly
from isp_sdk.filters.demosaicing.wiener import MAX_REACH
from isp_sdk.kernels.progress import report_progress
from isp_sdk.network.architecture import TOKEN, AnyArchitecture, Architecture
from isp_sdk.network.brightness import CELL, REACH, SmoothGain
from isp_sdk.network.catalogue import inpainter_for
from isp_sdk.network.cuda import uses_cuda
from isp_sdk.network.denoising import SILENCE, Noise, TileNoise
from isp_sdk.network.model_file import ModelFile
from isp_sdk.network.onnx_engine import OnnxEngine
from isp_sdk.network.packed.engine import PackedEngine

EngineName = Literal["auto", "packed", "onnxruntime"]


class Engine(Protocol):
    name: str
    largest_tile: int

    def look(self, thumbnail: Floats) -> Floats:
        """What `bands` needs to know of the whole frame, for a network with an encoder."""

    def bands(
        self,
        mosaic: Extended,
        cfa: CFA,
        kept: Rect,
        seen: Floats | None,
        noise: TileNoise | None = None,
    ) -> Iterator[Floats]:
        """The `kept` part of the torch network's `forward`, from and to linear light."""


class Model:
    def __init__(self, file: ModelFile, engine: EngineName, cuda: bool) -> None:
        self.shape = shape = file.contract.architecture
        self._contract, self._engine_choice = file.contract, (engine, cuda)
        self.engine: Engine
        if isinstance(shape, Architecture) and not cuda and engine != "onnxruntime":
            self.engine = PackedEngine(shape, file.weights)
        elif engine == "packed":
            raise ConfigError("The packed engine can't run the paper preset. Use engine: auto.")
        elif file.contract.portable:
            raise ConfigError("A portable model runs in the packed engine or the onnx_model stage.")
        else:
            self.engine = OnnxEngine(file.graph, cuda)

    @property
    def largest_tile(self) -> int:
        if not isinstance(self.shape, Architecture):
            return 256  # the size that it is published for
        # Views are summed in a whole tile of floats.
        return min(self.engine.largest_tile, 4096 if self.shape.views == 1 else 2048)

    def tiling(self, cfa: CFA, refills: bool = False) -> tuple[int, int]:
        """As `tiling_of`."""
        inpainter = self._inpainter(cfa)
        return tiling_of(self.shape, cfa, refills, inpainter.shape if inpainter else None)

    def bands(
        self, mosaic: Floats, cfa: CFA, seen: Floats | None = None, noise: Noise | None = None
    ) -> Iterator[Floats]:
        """Rows × W × channels, from samples whose holes hold estimates, unless it `fills_holes`.

        A denoising network overwrites `mosaic`. Without `noise`, measured samples pass through.
        """
        shape, stated = self.shape, noise or SILENCE
        foot = shape.denoising.foot(stated.shot, stated.read) if shape.denoising else 0.0
        lift = SmoothGain.of(mosaic, cfa, foot, shape.level)
        lift.apply(mosaic)
        stated = stated._replace(lift=lift.at)
        if cfa.events and shape.fills_holes(stated) and not stated.frames:  # a merge fills them
            fill_linearly(mosaic, cfa)
            if inpainter := self._inpainter(cfa):
                inpainter.fill_holes(mosaic, cfa)
        top, develop = 0, self._one_view if shape.views == 1 else self._four_views
        for band in develop(mosaic, cfa, seen, stated):
            if shape.denoising and not noise:
                _put_measured(mosaic[top : top + len(band)], cfa.shifted(top, 0), band)
            lift.remove(band, top)
            if noise and shape.level:
                noise.add_lost_light(band, top)
            top += len(band)
            yield band

    def fill_holes(self, mosaic: Floats, cfa: CFA) -> None:
        """An inpainter refines the estimates in the holes, in place."""
        if isinstance(self.engine, PackedEngine):
            extended, kept = self._extended(mosaic, cfa)
            self.engine.fill_holes(extended, cfa.shifted(-kept.top, -kept.left), kept, mosaic)
            return
        top = 0
        for band in self.bands(mosaic, cfa):
            holes = cfa.shifted(top, 0).holes(*band.shape[:2])
            np.copyto(mosaic[top : top + len(band)], band[..., 0], where=holes)
            top += len(band)
            report_progress(top / len(mosaic))

    def _inpainter(self, cfa: CFA) -> "Model | None":
        path = inpainter_for(self._contract, cfa)
        return _load_model(path, *self._engine_choice, None) if path else None

    def _extended(self, mosaic: Floats, cfa: CFA) -> tuple[Extended, Rect]:
        """To whole windows that start at red, and a margin; and the mosaic's place within that."""
        (height, width), (top, left) = mosaic.shape, _phase(self.shape, cfa)
        kept = Rect(top, left, top + height, left + width)
        below, right = (-end % self.shape.alignment for end in kept[2:])
        margins = (TOKEN + top, TOKEN + below), (TOKEN + left, TOKEN + right)
        return Extended.of(mosaic, cfa, (TOKEN, TOKEN), margins), kept

    def _one_view(
        self, mosaic: Floats, cfa: CFA, seen: Floats | None, noise: Noise
    ) -> Iterator[Floats]:
        extended, kept = self._extended(mosaic, cfa)
        top, left = kept[:2]
        stated = None
        if self.shape.denoising:
            middles = [
                np.arange(TOKEN // 2, size - 2 * TOKEN, TOKEN) - start
                for size, start in zip(extended.shape, (top, left), strict=True)
            ]
            values = self.shape.denoising.noise_input(noise.shot, noise.read)
            inside = [m.clip(0, size - 1) for m, size in zip(middles, mosaic.shape, strict=True)]
            shading = noise.shading(*middles) if noise.shading else None
            lift, frames = (at(*inside) if at else None for at in (noise.lift, noise.frames))
            stated = TileNoise(values, shading, lift, frames)
        return self.engine.bands(extended, cfa.shifted(-top, -left), kept, seen, stated)

    def _four_views(
        self, mosaic: Floats, cfa: CFA, seen: Floats | None, noise: Noise
    ) -> Iterator[Floats]:
        """Transposed, or with red and blue swapped, it is the same pattern. The errors differ."""
        total = np.zeros((*mosaic.shape, 3), np.float32)
        for number, (transposed, swapped) in enumerate(product((False, True), repeat=2)):
            colors, holes = cfa.colours(*cfa.shape), cfa.holes(*cfa.shape)
            samples, view = mosaic, total
            if swapped:
                colors, view = 2 - colors, view[..., ::-1]
            if transposed:
                samples, colors, holes, view = samples.T, colors.T, holes.T, view.swapaxes(0, 1)
            # The network knows how red and blue usually differ, so swapped views are worse.
            top, share = 0, 1 / 6 if swapped else 1 / 3
            turned = noise.viewed(transposed, swapped)
            pattern = CFA.from_arrays(colors, holes)
            for band in self._one_view(samples, pattern, seen, turned):
                view[top : top + len(band)] += band * share
                top += len(band)
                report_progress((number + top / len(view)) / 4)
        yield total


def tiling_of(
    shape: AnyArchitecture, cfa: CFA, refills: bool, inpainter: AnyArchitecture | None
) -> tuple[int, int]:
    """The halo and the alignment, with the smooth gain and, if it `refills`, the linear fill."""
    # Windows are anchored at a red site, so another phase moves them off the tiles' grid.
    moved = any(_phase(shape, cfa)) or shape.views > 1
    block = math.lcm(*block_shape(cfa)) if refills and cfa.events else 1
    halo = shape.halo + shape.alignment * moved + (MAX_REACH + block) * (block > 1)
    if inpainter:
        halo += tiling_of(inpainter, cfa, False, None)[0]
    if shape.level:
        halo += -halo % CELL + REACH
    return halo, math.lcm(shape.alignment, block)


def _phase(shape: AnyArchitecture, cfa: CFA) -> tuple[int, int]:
    phase = cfa.phase_in(FAMILIES[shape.family])
    if phase is None:
        raise ValueError(f"a model for {shape.family} sensors can't take {cfa}")
    return phase


def _put_measured(mosaic: Floats, cfa: CFA, pixels: Floats) -> None:
    (height, width), colors = cfa.shape, cfa.colours(*cfa.shape)
    for y, x in np.argwhere(~cfa.holes(height, width)):
        pixels[y::height, x::width, colors[y, x]] = mosaic[y::height, x::width]


def load_model(path: Path, engine: EngineName, device: str = "cpu") -> Model:
    """Kept in memory until the file changes."""
    cuda = engine != "packed" and uses_cuda(device)
    status = path.stat() if path.is_file() else None
    stamp = status and (status.st_mtime_ns, status.st_size)
    return _load_model(path.absolute(), engine, cuda, stamp)


@lru_cache(maxsize=8)
def _load_model(path: Path, engine: EngineName, cuda: bool, _stamp: object) -> Model:
    return Model(ModelFile.load(path), engine, cuda)
