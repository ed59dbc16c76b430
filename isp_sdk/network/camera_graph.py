"""Runs a file from `isp export --pipeline` with ONNX Runtime, on CUDA or on the CPU."""

from itertools import product
from os import PathLike
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike, NDArray

from isp_sdk.core.errors import InputError
from isp_sdk.network.cuda import open_session, uses_cuda


class CameraGraph:
    """On CUDA, a tile's codes cross the bus once, and its 8-bit pixels come back once."""

    def __init__(self, graph: bytes | str | PathLike[str], device: str = "auto") -> None:
        data = graph if isinstance(graph, bytes) else Path(graph).read_bytes()
        self._session = open_session(data, uses_cuda(device))
        stated = self._session.get_modelmeta().custom_metadata_map
        self.notes: str = stated["isp_sdk.notes"]
        self.shape, self._tile, self._tops, self._lefts, (self._halo,), (self._reduction,) = (
            tuple(map(int, stated[f"isp_sdk.{name}"].split()))
            for name in ("frame", "tile", "tops", "lefts", "halo", "reduction")
        )

    def develop(self, raw: NDArray[np.uint16], **controls: ArrayLike) -> NDArray[np.uint8]:
        """H × W × 3 from H × W codes. Controls are `gains`, `matrix`, `exposure` and `noise`."""
        if raw.shape != self.shape or raw.dtype != np.uint16:
            raise InputError(
                f"The graph takes uint16 of shape {self.shape}, and is given {raw.dtype} of "
                f"{raw.shape}. Unpack the codes, or export it for this size."
            )
        inputs = {name: np.asarray(value, np.float32) for name, value in controls.items()}
        if self._tile == self.shape:
            return np.asarray(self._session.run(None, inputs | {"raw": raw})[0])
        scale, (height, width) = self._reduction, self._tile
        picture = np.empty((*(-(-size // scale) for size in self.shape), 3), np.uint8)
        for top, left in product(self._tops, self._lefts):
            tile = np.ascontiguousarray(raw[top : top + height, left : left + width])
            origin = np.array([top, left], np.float32)
            (pixels,) = self._session.run(None, inputs | {"raw": tile, "origin": origin})
            # A tile's far halo is overwritten by the next tile.
            down, across = (self._halo // scale if start else 0 for start in (top, left))
            room = picture[top // scale :, left // scale :][: len(pixels), : pixels.shape[1]]
            room[down:, across:] = pixels[down:, across:]
        return picture
