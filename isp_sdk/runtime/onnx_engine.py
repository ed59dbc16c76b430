"""Runs a graph with ONNX Runtime, on CUDA or on the CPU."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from isp_sdk.errors import needing_extra


def open_session(graph: bytes | str, cuda: bool) -> Any:
    with needing_extra("gpu"):
        import onnxruntime
    onnxruntime.set_default_logger_severity(4)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1  # the runner owns the threads
    # TF32 keeps ten bits, too few for flat fields to stay flat.
    providers = [("CUDAExecutionProvider", {"use_tf32": "0"})] if cuda else ["CPUExecutionProvider"]
    session = onnxruntime.InferenceSession(graph, options, providers=providers)
    session.disable_fallback()
    return session


class OnnxEngine:
    largest_tile = 768  # the graph keeps whole feature maps

    def __init__(self, graph: bytes, cuda: bool) -> None:
        self._session = open_session(graph, cuda)
        self.name: str = f"onnxruntime ({self._session.get_providers()[0]})"

    def __call__(
        self, mosaic: NDArray[np.float32], holes: NDArray[np.bool_]
    ) -> NDArray[np.float32]:
        inputs = {"mosaic": mosaic[None], "holes": holes[None].astype(np.float32)}
        return np.asarray(self._session.run(None, inputs)[0][0])
