"""The shipped weights that a model's name stands for, by pattern and by whether there is noise."""

from importlib.resources import files
from pathlib import Path

from isp_sdk.core.cfa import CFA, DEFAULT_EVENT_SITES
from isp_sdk.network.denoising import Noise


def shipped_model(name: str, family: str) -> Path | None:
    path = Path(str(files("isp_sdk.models"))) / f"{name}.{family}.onnx"
    return path if path.is_file() else None


def weights_for(name: str, cfa: CFA) -> Path | None:
    """The `quad` weights take any event sites or none. `plain-quad` ones do better with none."""
    plain = None if cfa.events else shipped_model(name, f"plain-{cfa.family}")
    return plain or shipped_model(name, cfa.family)


def denoising_weights(name: str, cfa: CFA, noise: Noise) -> Path | None:
    """`bmtnet-large` has none of its own: it runs `bmtnet`'s on four views."""
    name = name.removesuffix("-large")
    faint = None
    if noise.is_faint:
        faint = weights_for_other_sites(name, cfa) or shipped_model(name, f"{cfa.family}.faint")
    return faint or shipped_model(name, f"{cfa.family}.denoising")


def weights_for_other_sites(name: str, cfa: CFA) -> Path | None:
    """For a camera with unusual event sites, under faint noise or none."""
    unusual = cfa.events and tuple(cfa.event_sites()) != DEFAULT_EVENT_SITES
    return shipped_model(name, f"{cfa.family}.faint.other-sites") if unusual else None
