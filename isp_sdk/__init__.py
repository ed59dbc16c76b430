"""A camera pipeline for Quad Bayer and HybridEVS sensors. Only the names below are public."""

from importlib import import_module
from typing import TYPE_CHECKING

from isp_sdk.errors import ConfigError, InputError, IspError, OutputError

if TYPE_CHECKING:
    from isp_sdk.frame import Frame
    from isp_sdk.io.layout import Layout
    from isp_sdk.io.reading import read
    from isp_sdk.io.writing import write
    from isp_sdk.sdk import Picture, Pipeline

__all__ = [
    "ConfigError",
    "Frame",
    "InputError",
    "IspError",
    "Layout",
    "OutputError",
    "Picture",
    "Pipeline",
    "read",
    "write",
]

# Loaded on first use, so that `import isp_sdk` and `isp --help` don't wait for numba.
_HOMES = {
    "Frame": "frame",
    "Layout": "io.layout",
    "Picture": "sdk",
    "Pipeline": "sdk",
    "read": "io.reading",
    "write": "io.writing",
}


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module 'isp_sdk' has no attribute '{name}'")
    return getattr(import_module(f"isp_sdk.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
