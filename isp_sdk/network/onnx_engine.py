"""Runs a graph with ONNX Runtime, on CUDA or on the CPU."""

import threading
from collections.abc import Iterator
from typing import Any

import numpy as np

from isp_sdk.color.transfer import srgb_decode, srgb_encode
from isp_sdk.core.cfa import CFA
from isp_sdk.core.geometry import Rect
from isp_sdk.filters.borders import Extended, Floats
from isp_sdk.network.architecture import TOKEN
from isp_sdk.network.cuda import open_session
from isp_sdk.network.denoising import TileNoise


class OnnxEngine:
    largest_tile = 768  # the graph keeps whole feature maps

    def __init__(self, graph: bytes, cuda: bool) -> None:
        self._graph, self._device = graph, "cuda" if cuda else "cpu"
        self._opening = threading.Lock()
        self._opened: Any = None
        self.name: str = f"onnxruntime ({self._device.upper()}ExecutionProvider)"

    @property
    def _session(self) -> Any:
        """Opened on first use, since a run on CUDA usually takes one graph of several stages."""
        with self._opening:  # tiles come on many threads, and must share one
            self._opened = self._opened or open_session(self._graph, self._device == "cuda")
        return self._opened

    def look(self, thumbnail: Floats) -> Floats:
        return thumbnail  # the encoder is part of the graph

    def bands(
        self,
        mosaic: Extended,
        cfa: CFA,
        kept: Rect,
        seen: Floats | None,
        noise: TileNoise | None = None,
    ) -> Iterator[Floats]:
        holes = cfa.holes(*(size - 2 * TOKEN for size in mosaic.shape)).astype(np.float32)
        given: dict[str, Any] = {
            "mosaic": srgb_encode(mosaic.copied()),
            "holes": holes,
            "thumbnail": seen,
        }
        if noise:
            given["noise"] = noise.by_token(*(size // TOKEN for size in holes.shape))
        # Bound, each input crosses to the device once, and the result comes back once.
        binding = self._session.io_binding()
        for wanted in self._session.get_inputs():
            values = np.ascontiguousarray(given[wanted.name])[None]
            binding.bind_ortvalue_input(wanted.name, self._on_device(values))
        binding.bind_output("pixels", self._device)
        self._session.run_with_iobinding(binding)
        yield srgb_decode(binding.copy_outputs_to_cpu()[0][0][kept.slices()])

    def _on_device(self, values: Floats) -> Any:
        from onnxruntime import OrtValue

        return OrtValue.ortvalue_from_numpy(values, self._device)
