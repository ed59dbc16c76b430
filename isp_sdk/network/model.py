"""A model in an engine, for a mosaic of any size and phase."""

import copy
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
from isp_sdk.filters.linear import fill_linearly
from isp_sdk.kernels.progress import report_progress
from isp_sdk.network.architecture import TOKEN, Architecture
from isp_sdk.network.cuda import uses_cuda
from isp_sdk.network.denoising import Noise, TileNoise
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

    def on_four_views(self) -> "Model":
        """The same weights in the same engine, averaged over the pattern's symmetries."""
        model = copy.copy(self)
        model.shape = self.shape.model_copy(update={"views": 4})
        return model

    def halo(self, cfa: CFA) -> int:
        """Windows are anchored at a red site, so another phase moves them off the tiles' grid."""
        moved = any(self._phase(cfa)) or self.shape.views > 1
        return self.shape.halo + self.shape.alignment * moved

    def bands(
        self, mosaic: Floats, cfa: CFA, seen: Floats | None = None, noise: Noise | None = None
    ) -> Iterator[Floats]:
        """Rows × W × channels, from samples whose holes hold estimates.

        Given `noise`, a denoising network overwrites `mosaic` and, if the noise is strong, fills
        the holes itself. Without it, measured samples pass through.
        """
        if self.shape.denoising and noise is None:
            silent = Noise(np.zeros(3), np.zeros(3))
            return _with_measured(self.bands(mosaic, cfa, seen, silent), mosaic, cfa)
        foot = np.float32(0)
        if self.shape.denoising and noise:
            mosaic += (foot := np.float32(self.shape.denoising.foot(noise.shot, noise.read)))
            if cfa.events and not noise.is_faint:
                fill_linearly(mosaic, cfa)
        if self.shape.views == 1:
            bands = self._one_view(mosaic, cfa, seen, noise)
        else:
            bands = iter([self._four_views(mosaic, cfa, seen, noise)])
        return (np.subtract(band, foot, out=band) for band in bands) if foot else bands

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

    def _extended(self, mosaic: Floats, cfa: CFA) -> tuple[Extended, Rect]:
        """To whole windows that start at red, and a margin; and the mosaic's place within that."""
        (height, width), (top, left) = mosaic.shape, self._phase(cfa)
        kept = Rect(top, left, top + height, left + width)
        below, right = (-end % self.shape.alignment for end in kept[2:])
        margins = (TOKEN + top, TOKEN + below), (TOKEN + left, TOKEN + right)
        return Extended.of(mosaic, cfa, (TOKEN, TOKEN), margins), kept

    def _one_view(
        self, mosaic: Floats, cfa: CFA, seen: Floats | None, noise: Noise | None
    ) -> Iterator[Floats]:
        extended, kept = self._extended(mosaic, cfa)
        top, left = kept[:2]
        stated = None
        if self.shape.denoising and noise:
            middles = (
                np.arange(TOKEN // 2, size - 2 * TOKEN, TOKEN) - start
                for size, start in zip(extended.shape, (top, left), strict=True)
            )
            values = self.shape.denoising.noise_input(noise.shot, noise.read)
            stated = TileNoise(values, noise.shading(*middles) if noise.shading else None)
        return self.engine.bands(extended, cfa.shifted(-top, -left), kept, seen, stated)

    def _four_views(
        self, mosaic: Floats, cfa: CFA, seen: Floats | None, noise: Noise | None
    ) -> Floats:
        """Transposed, or with red and blue swapped, it is the same pattern. The errors differ."""
        total = np.zeros((*mosaic.shape, 3), np.float32)
        for number, (transposed, swapped) in enumerate(product((False, True), repeat=2)):
            colours, holes = cfa.colours(*cfa.shape), cfa.holes(*cfa.shape)
            samples, view = mosaic, total
            if swapped:
                colours, view = 2 - colours, view[..., ::-1]
            if transposed:
                samples, colours, holes, view = samples.T, colours.T, holes.T, view.swapaxes(0, 1)
            # The network knows how red and blue usually differ, so swapped views are worse.
            top, share = 0, 1 / 6 if swapped else 1 / 3
            turned = noise and noise.viewed(transposed, swapped)
            for band in self._one_view(samples, CFA.from_arrays(colours, holes), seen, turned):
                view[top : top + len(band)] += band * share
                top += len(band)
                report_progress((number + top / len(view)) / 4)
        return total

    def _phase(self, cfa: CFA) -> tuple[int, int]:
        phase = cfa.phase_in(FAMILIES[self.shape.family])
        if phase is None:
            raise ValueError(f"a model for {self.shape.family} sensors can't take {cfa}")
        return phase


def _with_measured(bands: Iterator[Floats], mosaic: Floats, cfa: CFA) -> Iterator[Floats]:
    top = 0
    for band in bands:
        local, shape = cfa.shifted(top, 0), band.shape[:2]
        measured = (local.colours(*shape)[..., None] == range(3)) & ~local.holes(*shape)[..., None]
        yield np.where(measured, mosaic[top : top + len(band), :, None], band)
        top += len(band)


def load_model(path: Path, engine: EngineName, device: str = "cpu") -> Model:
    """Kept in memory until the file changes."""
    cuda = engine != "packed" and uses_cuda(device)
    status = path.stat() if path.is_file() else None
    stamp = status and (status.st_mtime_ns, status.st_size)
    return _load_model(path.absolute(), engine, cuda, stamp)


@lru_cache(maxsize=8)
def _load_model(path: Path, engine: EngineName, cuda: bool, _stamp: object) -> Model:
    return Model(ModelFile.load(path), engine, cuda)
