"""A session on the CPU stands in for one that claims CUDA."""

import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import onnxruntime
import pytest

from isp_sdk.network import cuda, onnx_engine

PROVIDER = Path("libonnxruntime_providers_cuda.so")


@pytest.fixture
def session_kind(monkeypatch):
    class ClaimsCuda(onnxruntime.InferenceSession):
        events = []  # noqa: RUF012

        def __init__(self, graph, options, providers, **others):
            self.events.append(providers)
            super().__init__(graph, options, ["CPUExecutionProvider"], **others)

        def get_providers(self):
            return ["CUDAExecutionProvider"]

    def preload():
        ClaimsCuda.events.append("preload")
        print("Failed to load a library")

    monkeypatch.setattr(onnxruntime, "InferenceSession", ClaimsCuda)
    monkeypatch.setattr(onnxruntime, "preload_dlls", preload)
    monkeypatch.setattr(onnxruntime, "cuda_version", "13.0")
    monkeypatch.setattr(cuda, "_preload_libraries", cuda._preload_libraries.__wrapped__)
    return ClaimsCuda


def test_libraries_from_pip_load_first_and_quietly(session_kind, capsys):
    assert cuda._provider_obstacle(PROVIDER) is None
    assert session_kind.events == ["preload", [("CUDAExecutionProvider", {"use_tf32": "0"})]]
    assert not capsys.readouterr().out


def test_a_session_that_cannot_convolve_is_refused_with_the_version_to_install(session_kind):
    def run(*arguments):
        raise RuntimeError("CUDNN failure")

    session_kind.run = run
    obstacle = cuda._provider_obstacle(PROVIDER)
    assert "CUDNN failure" in obstacle
    assert "needs CUDA 13, cuDNN 9" in obstacle
    assert f"onnxruntime-gpu[cuda,cudnn]=={onnxruntime.__version__}" in obstacle


def test_a_session_that_rounds_is_refused(session_kind):
    exact = session_kind.run
    session_kind.run = lambda *arguments: [exact(*arguments)[0] * (1 + 2**-10)]
    assert "are off by" in cuda._provider_obstacle(PROVIDER)


def test_tiles_on_many_threads_share_one_session(monkeypatch):
    def open_slowly(graph, cuda):
        time.sleep(0.05)
        return object()

    monkeypatch.setattr(onnx_engine, "open_session", open_slowly)
    engine = onnx_engine.OnnxEngine(b"", cuda=True)
    with ThreadPoolExecutor(4) as pool:
        assert len(set(pool.map(lambda _: engine._session, range(4)))) == 1
