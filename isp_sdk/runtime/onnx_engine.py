"""Runs a model's graph with ONNX Runtime: on CUDA where that loads, otherwise on the CPU."""

import numpy as np
from numpy.typing import NDArray

from isp_sdk.errors import ConfigError


class OnnxEngine:
    largest_tile = 768  # the graph keeps whole feature maps

    def __init__(self, graph: bytes) -> None:
        try:
            import onnxruntime
        except ModuleNotFoundError as error:
            raise ConfigError(
                "The onnxruntime engine needs ONNX Runtime. Install isp-sdk with its [gpu] extra."
            ) from error
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1  # the runner owns the threads
        options.log_severity_level = 3
        wanted = ("CUDAExecutionProvider", "CPUExecutionProvider")
        providers = [name for name in wanted if name in onnxruntime.get_available_providers()]
        self._session = onnxruntime.InferenceSession(graph, options, providers=providers)
        # The GPU wheel lists CUDA even where it can't load it; only the session knows.
        self.name: str = f"onnxruntime ({self._session.get_providers()[0]})"

    def __call__(
        self, mosaic: NDArray[np.float32], holes: NDArray[np.bool_]
    ) -> NDArray[np.float32]:
        inputs = {"mosaic": mosaic[None], "holes": holes[None].astype(np.float32)}
        return np.asarray(self._session.run(None, inputs)[0][0])
