"""Whether CUDA can really be used, and if not, why."""

import ctypes
import subprocess
import sys
from functools import cache
from importlib.resources import files
from importlib.util import find_spec
from pathlib import Path

from isp_sdk.core.errors import ConfigError

_DRIVER = "nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1"


@cache
def cuda_obstacle() -> str | None:
    """A cause and its remedy, or None. Quick on a machine without the driver."""
    try:
        driver = ctypes.CDLL(_DRIVER)
    except OSError:
        return f"the library {_DRIVER} is missing. Install NVIDIA's driver"
    if status := driver.cuInit(0):
        return f"{_DRIVER} finds no usable GPU (status {status}). Check nvidia-smi"
    package = find_spec("onnxruntime")
    providers = (
        list(Path(str(package.origin)).parent.glob("capi/*providers_cuda.*")) if package else []
    )
    if not providers:
        return "onnxruntime-gpu is missing. Install isp-sdk with its [gpu] extra"
    if _session_uses_cuda():
        return None
    # In a process of its own, because the provider can crash when loaded outside ONNX Runtime.
    loading = [
        sys.executable,
        "-c",
        "import ctypes, sys; ctypes.CDLL(sys.argv[1])",
        str(providers[0]),
    ]
    said = subprocess.run(loading, capture_output=True, text=True).stderr.strip().splitlines()
    reason = said[-1] if said else "no reason given"
    return f"its provider does not load ({reason}). Install CUDA and cuDNN"


def _session_uses_cuda() -> bool:
    """The GPU wheel lists CUDA even where it can't load it; only a session knows."""
    import onnxruntime

    onnxruntime.set_default_logger_severity(4)
    model = files("isp_sdk.models") / "inpainter.quad.onnx"
    session = onnxruntime.InferenceSession(str(model), providers=["CUDAExecutionProvider"])
    return "CUDAExecutionProvider" in session.get_providers()


def uses_cuda(device: str) -> bool:
    """`auto` takes CUDA where it loads; `cuda` never falls back."""
    if device == "cuda" and (obstacle := cuda_obstacle()):
        raise ConfigError(f"CUDA can't be used: {obstacle}, or use --device cpu.")
    return device != "cpu" and cuda_obstacle() is None
