"""Checks what a training run is asked to do, and gathers what it starts from."""

from pathlib import Path

import torch

from isp_sdk.core.cfa import CFA, FAMILIES
from isp_sdk.core.errors import ConfigError
from isp_sdk.network.architecture import TOKEN, AnyArchitecture
from isp_sdk.network.catalogue import shipped_model
from isp_sdk.tools.training.batches import Example
from isp_sdk.tools.training.bmtnet.network import Network
from isp_sdk.tools.training.checkpoint import Checkpoint, untrained
from isp_sdk.tools.training.distil import distil
from isp_sdk.tools.training.export import import_model
from isp_sdk.tools.training.statistics import measure_covariance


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


def check_pattern(architecture: AnyArchitecture, cfa: CFA) -> None:
    if pattern_family(cfa) != architecture.family:
        raise ConfigError(
            f"This network is for {architecture.family} sensors, not {cfa}. Change --cfa."
        )
    if architecture.task == "inpaint" and not cfa.events:
        raise ConfigError(
            "An inpainter needs event sites to learn from. Give a --cfa that has some."
        )


def check_pairs(checkpoint: Checkpoint) -> None:
    cfa = CFA.parse(checkpoint.pattern)
    if checkpoint.architecture.task == "inpaint" or not cfa.events:
        raise ConfigError(
            "A .bin trains a HybridEVS demosaicer only. Name a folder of photos alone."
        )


def fresh_checkpoint(
    architecture: AnyArchitecture, examples: list[Example], seed: int
) -> Checkpoint:
    """An untrained network. Where it has float filters, it gives the least-squares picture."""
    torch.manual_seed(seed)
    covariance = measure_covariance([example.photo for example in examples])
    network = untrained(architecture)
    if isinstance(network, Network):
        network.fit_linear_part(covariance)
    return Checkpoint(
        architecture=architecture,
        weights=network.state_dict(),
        covariance=torch.from_numpy(covariance),
        runs=[],
    )


def trained_checkpoint(source: str, family: str) -> Checkpoint:
    """From a checkpoint, an exported model, or a shipped model's name."""
    path = (
        Path(source)
        if Path(source).exists()
        else shipped_model(source.lower(), family) or Path(source)
    )
    checkpoint = import_model(path) if path.suffix.lower() == ".onnx" else Checkpoint.load(path)
    checkpoint.optimiser = None
    return checkpoint


def fit_encoder(
    checkpoint: Checkpoint, teacher: str | None, examples: list[Example], held_out: list[Example]
) -> None:
    """Distils one from the teacher or, without a teacher, takes the shipped one."""
    if teacher:
        checkpoint.weights |= distil(teacher, examples, held_out).state_dict(prefix="encoder.")
    else:
        checkpoint.weights |= encoder_of("bmtnet-large")


def encoder_of(model: str) -> dict[str, torch.Tensor]:
    weights = trained_checkpoint(model, "quad").weights
    return {name: value for name, value in weights.items() if name.startswith("encoder.")}


def frozen_inpainter(checkpoint: Checkpoint, source: str) -> Network | None:
    """The one that fills a demosaicer's holes."""
    if checkpoint.architecture.task == "inpaint" or not CFA.parse(checkpoint.pattern).events:
        return None
    network = trained_checkpoint(source, "quad").network()
    if not isinstance(network, Network) or network.shape.task != "inpaint":
        raise ConfigError(f"{source}: not an inpainter. Name one that --preset inpainter trained.")
    return network
