"""`isp doctor`"""

import platform
from contextlib import suppress
from importlib.metadata import PackageNotFoundError, version

import click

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
    """Report the CPU, the engines that work here, the kernel cache, and wheels that clash."""
    from isp_sdk.core.threads import available_threads
    from isp_sdk.kernels.cpu import CPU_NAME, TARGET
    from isp_sdk.network.cuda import cuda_obstacle

    filters = f"int8 filters ({TARGET.int8_product})" if TARGET.int8_product else "float32 filters"
    clashes = [found for group in _CLASHING if len(found := _installed(group)) > 1]
    facts = {
        "isp-sdk": f"{version('isp-sdk')}, Python {platform.python_version()}",
        "CPU": f"{CPU_NAME}, {available_threads()} threads, {TARGET.name}",
        "packed": f"{filters}, numba {version('numba')}",
        "cache": _cache(),
        "onnxruntime": _onnxruntime(),
        "CUDA": f"no: {obstacle}." if (obstacle := cuda_obstacle()) else "loads",
        "clashes": "; ".join(
            f"{' and '.join(found)}: uninstall all, then install one" for found in clashes
        )
        or "none",
    }
    for label, value in facts.items():
        click.echo(f"{label + ':':<13}{value}")


def _cache() -> str:
    from isp_sdk.kernels import store

    return store.obstacle() or " and ".join(map(str, store.folders()))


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
