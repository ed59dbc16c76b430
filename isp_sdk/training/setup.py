"""Checks what a training run is asked to do, and gathers what it starts from."""

from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray

from isp_sdk.bmtnet.network import Network
from isp_sdk.cfa import CFA, FAMILIES
from isp_sdk.errors import ConfigError, InputError
from isp_sdk.io.photos import list_photos, read_photo
from isp_sdk.runtime.architecture import TOKEN, Architecture
from isp_sdk.runtime.model import shipped_model
from isp_sdk.training.checkpoint import Checkpoint
from isp_sdk.training.export import import_model
from isp_sdk.training.statistics import measure_covariance

Photos = list[NDArray[np.uint8]]


def load_photos(folder: Path, smallest_side: int) -> Photos:
    photos = []
    for path in list_photos(folder):
        photos.append(read_photo(path))
        if min(photos[-1].shape[:2]) < smallest_side:
            raise InputError(
                f"{path}: a photo needs {smallest_side} pixels a side. Remove it, or lower --side."
            )
    return photos


def pattern_family(cfa: CFA) -> str:
    if (
        cfa.without_events() not in FAMILIES.values()
        or max(cfa.shape) > TOKEN
        or (cfa.events and cfa.family != "quad")
    ):
        raise ConfigError(
            f"Networks can't be trained for {cfa}. "
            "Give rggb, quad-rggb, or a 4×4 tile of quads that "
            "starts at red; the weights then serve every phase."
        )
    return cfa.family


def check_pattern(architecture: Architecture, cfa: CFA) -> None:
    if pattern_family(cfa) != architecture.family:
        raise ConfigError(
            f"This network is for {architecture.family} sensors, not {cfa}. Change --cfa."
        )
    if architecture.task == "inpaint" and not cfa.events:
        raise ConfigError(
            "An inpainter needs event sites to learn from. Give a --cfa that has some."
        )


def fresh_checkpoint(architecture: Architecture, photos: Photos, seed: int) -> Checkpoint:
    """An untrained network, which gives the least-squares picture."""
    torch.manual_seed(seed)
    covariance = measure_covariance(photos)
    network = Network(architecture)
    network.fit_linear_part(covariance)
    return Checkpoint(
        architecture=architecture,
        weights=network.state_dict(),
        covariance=torch.from_numpy(covariance),
        runs=[],
    )


def frozen_inpainter(checkpoint: Checkpoint, path: Path | None) -> Network | None:
    """The one that fills a demosaicer's holes, from a checkpoint or a model; by default, ours."""
    path = path or shipped_model("inpainter", "quad")
    has_holes = CFA.parse(checkpoint.runs[-1].recipe.cfa).events
    if path is None or checkpoint.architecture.task == "inpaint" or not has_holes:
        return None
    network = (
        import_model(path) if path.suffix.lower() == ".onnx" else Checkpoint.load(path).network()
    )
    if network.shape.task != "inpaint":
        raise ConfigError(f"{path}: not an inpainter. Name one that --preset inpainter trained.")
    return network
