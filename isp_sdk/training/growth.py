"""Adds passes to a trained network. It gives the same picture until it is trained further."""

import torch

from isp_sdk.bmtnet.network import Network
from isp_sdk.errors import ConfigError
from isp_sdk.runtime.architecture import Architecture
from isp_sdk.training.checkpoint import Checkpoint

_WIDTHS = {"task", "family", "reach", "probes", "filters", "feedback"}


def grown(start: Checkpoint, shape: Architecture, seed: int) -> Checkpoint:
    old = start.architecture
    if shape == old:
        return start
    if (
        old.model_dump(include=_WIDTHS) != shape.model_dump(include=_WIDTHS)
        or shape.passes[: len(old.passes)] != old.passes
    ):
        raise ConfigError("The --init model is not the start of this --preset. Leave one out.")
    torch.manual_seed(seed)
    weights = Network(shape).state_dict() | start.weights
    # Copies of the last passes learn sooner than random ones. Their corrections start at zero.
    known = len(old.passes)
    repeated = min(len(shape.passes) - known, known - 1)
    for index in range(known, len(shape.passes) if repeated else 0):
        source = f"passes.{known - repeated + (index - known) % repeated}."
        for name, value in start.weights.items():
            target = name.replace(source, f"passes.{index}.")
            if name.startswith(source) and target in weights and ".correct." not in name:
                weights[target] = value.clone()
    return start.model_copy(update={"architecture": shape, "weights": weights})
