"""The shipped weights that a model's name stands for."""

from importlib.resources import files
from pathlib import Path


def shipped_model(name: str, family: str) -> Path | None:
    """One set serves a whole family of patterns, at any noise and with any event sites."""
    path = Path(str(files("isp_sdk.models"))) / f"{name}.{family}.onnx"
    return path if path.is_file() else None
