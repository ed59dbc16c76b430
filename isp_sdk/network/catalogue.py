"""The shipped weights that a model's name stands for, by pattern and by whether there is noise."""

from importlib.resources import files
from pathlib import Path

from isp_sdk.core.cfa import CFA
from isp_sdk.network.model import EngineName, Model, load_model


def shipped_model(name: str, family: str) -> Path | None:
    path = Path(str(files("isp_sdk.models"))) / f"{name}.{family}.onnx"
    return path if path.is_file() else None


def weights_for(name: str, cfa: CFA) -> Path | None:
    """The `quad` weights take any event sites or none. `plain-quad` ones do better with none."""
    plain = None if cfa.events else shipped_model(name, f"plain-{cfa.family}")
    return plain or shipped_model(name, cfa.family)


def denoising_model(name: str, cfa: CFA, engine: EngineName, device: str) -> Model | None:
    """Under noise, `bmtnet-large` is `bmtnet` averaged over four views."""
    large = name == "bmtnet-large"
    path = shipped_model("bmtnet" if large else name, f"{cfa.family}.denoising")
    model = load_model(path, engine, device) if path else None
    return model.on_four_views() if model and large else model
