"""`isp doctor`"""

import platform
from contextlib import suppress
from importlib.metadata import PackageNotFoundError, version

import click

_FEATURES = ("avx2", "fma", "avx512f", "avx512bw", "avx512vnni", "avx512vpopcntdq", "neon")
_FILTER_TYPES = {1: "float32", 2: "int16", 4: "int8"}
# The wheels of a group write to the same folder, so the last one installed breaks the others.
_CLASHING = (
    ("onnxruntime", "onnxruntime-gpu", "onnxruntime-directml", "onnxruntime-openvino"),
    (
        "opencv-python-headless",
        "opencv-python",
        "opencv-contrib-python",
        "opencv-contrib-python-headless",
    ),
)


@click.command()
def doctor() -> None:
    """Report the CPU, the engines that work here, and wheels that clash."""
    from llvmlite.binding import get_host_cpu_name

    from isp_sdk.core.threads import available_threads
    from isp_sdk.kernels.simd import CPU_FEATURES
    from isp_sdk.network.cuda import cuda_obstacle
    from isp_sdk.network.packed.products import PACKING

    features = (
        " ".join(name for name in _FEATURES if name in CPU_FEATURES) or "no vector extensions"
    )
    clashes = [found for group in _CLASHING if len(found := _installed(group)) > 1]
    facts = {
        "isp-sdk": f"{version('isp-sdk')}, Python {platform.python_version()}",
        "CPU": f"{get_host_cpu_name()}, {available_threads()} threads, {features}",
        "packed": f"{_FILTER_TYPES[PACKING]} filters, numba {version('numba')}",
        "onnxruntime": _onnxruntime(),
        "CUDA": f"no: {obstacle}." if (obstacle := cuda_obstacle()) else "loads",
        "clashes": "; ".join(
            f"{' and '.join(found)}: uninstall all, then install one" for found in clashes
        )
        or "none",
    }
    for label, value in facts.items():
        click.echo(f"{label + ':':<13}{value}")


def _installed(names: tuple[str, ...]) -> list[str]:
    found = []
    for name in names:
        with suppress(PackageNotFoundError):
            found.append(f"{name} {version(name)}")
    return found


def _onnxruntime() -> str:
    from isp_sdk.network.catalogue import shipped_model
    from isp_sdk.network.model import load_model

    path = shipped_model("inpainter", "quad")
    try:
        return (
            load_model(path, "onnxruntime", "auto").engine.name if path else "no model to try it on"
        )
    except Exception as error:  # finding a broken install is the point
        return f"no: {error}"
