"""A model in an engine, for a mosaic of any size and phase."""

from functools import lru_cache
from importlib.resources import files
from pathlib import Path
from typing import Literal, Protocol

import numpy as np
from numpy.typing import NDArray

from isp_sdk.cfa import CFA, FAMILIES
from isp_sdk.errors import ConfigError
from isp_sdk.runtime.architecture import TOKEN
from isp_sdk.runtime.borders import Floats, extend
from isp_sdk.runtime.cuda import uses_cuda
from isp_sdk.runtime.model_file import ModelFile
from isp_sdk.runtime.onnx_engine import OnnxEngine
from isp_sdk.runtime.packed.engine import PackedEngine

EngineName = Literal["auto", "packed", "onnxruntime"]


class Engine(Protocol):
    name: str
    largest_tile: int

    def __call__(self, mosaic: Floats, holes: NDArray[np.bool_]) -> Floats:
        """`isp_sdk.bmtnet.network.Network.forward`, for one picture."""


class Model:
    def __init__(self, file: ModelFile, packed: bool, cuda: bool) -> None:
        if file.contract.portable and not packed:
            raise ConfigError("A portable model runs in the packed engine or the onnx_model stage.")
        self.shape = file.contract.architecture
        self.engine: Engine = (
            PackedEngine(self.shape, file.weights) if packed else OnnxEngine(file.graph, cuda)
        )

    def halo(self, cfa: CFA) -> int:
        """Windows are anchored at a red site, so another phase moves them off the tiles' grid."""
        return self.shape.halo + (self.shape.alignment if any(self._phase(cfa)) else 0)

    def __call__(self, mosaic: Floats, cfa: CFA) -> Floats:
        """H × W × channels, from gamma-encoded samples whose holes hold estimates."""
        (height, width), (top, left) = mosaic.shape, self._phase(cfa)
        below, right = (
            -(top + height) % self.shape.alignment,
            -(left + width) % self.shape.alignment,
        )
        margins = (TOKEN + top, TOKEN + below), (TOKEN + left, TOKEN + right)
        holes = cfa.shifted(-top, -left).holes(top + height + below, left + width + right)
        out = self.engine(extend(mosaic, cfa, (TOKEN, TOKEN), margins), holes)
        return out[top : top + height, left : left + width]

    def _phase(self, cfa: CFA) -> tuple[int, int]:
        phase = cfa.phase_in(FAMILIES[self.shape.family])
        if phase is None:
            raise ValueError(f"a model for {self.shape.family} sensors can't take {cfa}")
        return phase


def shipped_model(name: str, family: str) -> Path | None:
    """The weights that a model's name stands for on a pattern of this family."""
    path = Path(str(files("isp_sdk.models"))) / f"{name}.{family}.onnx"
    return path if path.is_file() else None


def load_model(path: Path, engine: EngineName, device: str = "cpu") -> Model:
    """Kept in memory until the file changes."""
    cuda = engine != "packed" and uses_cuda(device)
    status = path.stat() if path.is_file() else None
    stamp = status and (status.st_mtime_ns, status.st_size)
    return _load_model(path.absolute(), not cuda and engine != "onnxruntime", cuda, stamp)


@lru_cache(maxsize=8)
def _load_model(path: Path, packed: bool, cuda: bool, _stamp: object) -> Model:
    return Model(ModelFile.load(path), packed, cuda)
