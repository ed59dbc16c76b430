"""The shipped weights that a model's name stands for, and the inpainter that may go ahead."""

from functools import lru_cache
from importlib.resources import files
from pathlib import Path

from isp_sdk.core.cfa import CFA
from isp_sdk.network.architecture import TOKEN
from isp_sdk.network.model_file import Contract


def shipped_model(name: str, family: str) -> Path | None:
    """One set serves a whole family of patterns, at any noise and with any event sites."""
    path = Path(str(files("isp_sdk.models"))) / f"{name}.{family}.onnx"
    return path if path.is_file() else None


@lru_cache  # every tile asks, and parsing a pattern is slow
def inpainter_for(contract: Contract, cfa: CFA) -> Path | None:
    """For a network that fills the holes itself, where that needs help."""
    needed = contract.architecture.level and has_other_sites(cfa, CFA.parse(contract.pattern))
    return shipped_model("inpainter", cfa.family) if needed else None


def has_other_sites(cfa: CFA, trained: CFA) -> bool:
    """A network sees its own pattern's holes most, and misjudges the fill of any others."""
    return not {(y % TOKEN, x % TOKEN) for y, x in cfa.event_sites()} <= {*trained.event_sites()}
