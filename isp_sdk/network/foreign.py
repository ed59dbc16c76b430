"""Runs an ONNX model of the user's own, and says what is wrong with one that does not fit."""

from functools import lru_cache
from pathlib import Path

import numpy as np

from isp_sdk.core.errors import ConfigError, IspError
from isp_sdk.core.frame import Samples
from isp_sdk.network.cuda import open_session

_FAR = 256  # pixels past the halo, where only global pooling or attention still reaches


class ForeignModel:
    def __init__(self, path: str, cuda: bool) -> None:
        self._path = path
        try:
            self._session = open_session(path, cuda)
        except IspError:
            raise
        except Exception as error:  # ONNX Runtime's errors share no base class
            raise self._misfit(
                f"ONNX Runtime can't load it ({error})", "Export it again"
            ) from error
        self.provider: str = self._session.get_providers()[0]

    def run(self, planes: Samples, channels: int) -> Samples:
        """From (channels, H, W), to this many channels."""
        given, expected = planes[None], (1, channels, *planes.shape[1:])
        self._check_input(given.shape)
        remedy = "Export it with a free height and width, and check takes, gives and alignment"
        try:
            result = self._session.run(None, {self._session.get_inputs()[0].name: given})[0]
        except Exception as error:
            raise self._misfit(f"it fails on {given.shape}: {error}", remedy) from error
        if result.shape != expected:
            raise self._misfit(f"it gives {result.shape} in place of {expected}", remedy)
        if result.dtype.kind != "f" or not np.isfinite(result).all():
            raise self._misfit("its result is not finite floats", "Check encoding, and its output")
        return np.asarray(result[0], np.float32)

    @lru_cache(maxsize=8)
    def sees_far(self, takes: int, gives: int, halo: int, alignment: int) -> bool:
        """Whether tiles would disagree, because the far end of a strip changes its near end."""
        height, width = (size + -size % alignment for size in (64, halo + 2 * _FAR))
        strip = np.random.default_rng(0).uniform(0.1, 0.3, (takes, height, width)).astype("f4")
        changed = strip.copy()
        changed[..., -_FAR:] = 1 - changed[..., -_FAR:]
        try:
            near = [self.run(planes, gives)[..., 0] for planes in (strip, changed)]
        except ConfigError:  # the frame's own run says what is wrong, if anything is
            return False
        return bool(np.abs(near[0] - near[1]).max() > 1e-4)

    def _check_input(self, shape: tuple[int, ...]) -> None:
        wanted, *others = self._session.get_inputs()
        sizes = [size if isinstance(size, int) else None for size in wanted.shape]
        if others:
            raise self._misfit(f"it has {1 + len(others)} inputs", "Export it with one")
        if wanted.type != "tensor(float)":
            kind = wanted.type.removeprefix("tensor(").rstrip(")")
            raise self._misfit(f"its input is {kind}", "Export it with float32 in and out")
        if len(sizes) != 4:
            return
        if sizes[1] != shape[1] and sizes[3] in (1, 3, 4):
            raise self._misfit("its channels come last (NHWC)", "Export it as 1 × channels × H × W")
        if sizes[1] not in (None, shape[1]):
            cause = f"it takes {sizes[1]} channels, and is given {shape[1]}"
            packing = "Put the packing of a mosaic into 4 channels inside the graph"
            raise self._misfit(cause, packing if sizes[1] == 4 else "Check takes")
        if any(fixed not in (None, size) for fixed, size in zip(sizes[2:], shape[2:], strict=True)):
            cause = f"its size is fixed at {wanted.shape[3]}x{wanted.shape[2]}"
            raise self._misfit(cause, "Export it with a free height and width")

    def _misfit(self, cause: str, remedy: str) -> ConfigError:
        return ConfigError(f"{self._path}: {' '.join(cause.split())}. {remedy}.")


def load_foreign_model(path: str, cuda: bool) -> ForeignModel:
    """Kept in memory until the file changes."""
    return _load(path, cuda, Path(path).stat().st_mtime_ns)


@lru_cache(maxsize=4)
def _load(path: str, cuda: bool, _modified: int) -> ForeignModel:
    return ForeignModel(path, cuda)
