"""Runs a graph with ONNX Runtime: on CUDA where that loads, otherwise on the CPU."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from isp_sdk.errors import needing_extra


def open_session(graph: bytes | str) -> Any:
    with needing_extra("gpu"):
        import onnxruntime
    onnxruntime.set_default_logger_severity(4)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1  # the runner owns the threads
    # TF32 keeps ten bits, too few for flat fields to stay flat.
    wanted = {"CUDAExecutionProvider": {"use_tf32": "0"}, "CPUExecutionProvider": {}}
    providers = [
        (name, wanted[name]) for name in wanted if name in onnxruntime.get_available_providers()
    ]
    return onnxruntime.InferenceSession(graph, options, providers=providers)


class OnnxEngine:
    largest_tile = 768  # the graph keeps whole feature maps

    def __init__(self, graph: bytes) -> None:
        self._session = open_session(graph)
        # The GPU wheel lists CUDA even where it can't load it; only the session knows.
        self.name: str = f"onnxruntime ({self._session.get_providers()[0]})"

    def __call__(
        self, mosaic: NDArray[np.float32], holes: NDArray[np.bool_]
    ) -> NDArray[np.float32]:
        inputs = {"mosaic": mosaic[None], "holes": holes[None].astype(np.float32)}
        return np.asarray(self._session.run(None, inputs)[0][0])
