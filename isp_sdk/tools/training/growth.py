"""Adds passes and blocks to a trained network, leaving its picture as it is until it trains on."""

import torch
from torch import Tensor

from isp_sdk.core.cfa import CFA
from isp_sdk.core.errors import ConfigError
from isp_sdk.network.architecture import TOKEN, AnyArchitecture, Architecture
from isp_sdk.tools.training.bmtnet.network import Network
from isp_sdk.tools.training.checkpoint import Checkpoint

_WIDTHS = {"task", "family", "reach", "probes", "filters", "feedback"}
_LAST_SCALES = ("conv.scale", "project.scale", "narrow.scale")


def grown(start: Checkpoint, shape: AnyArchitecture, seed: int) -> Checkpoint:
    old = start.architecture
    if shape == old:
        return start
    if isinstance(old, Architecture) and isinstance(shape, Architecture) and shape.denoising:
        old = old.model_copy(update={"passes": old.passes[: len(shape.passes)]})
    if not (
        isinstance(old, Architecture) and isinstance(shape, Architecture) and _starts(old, shape)
    ):
        raise ConfigError("The --init model is not the start of this --preset. Leave one out.")
    torch.manual_seed(seed)
    network, known = Network(shape), len(old.passes)
    if network.shrinkage and not old.denoising:
        network.shrinkage.fit_linear_part(start.weights["analysis"], start.weights["base"])
    weights = network.state_dict()
    trained_passes = tuple(f"passes.{index}." for index in range(known))
    for name, value in weights.items():
        if name.startswith(trained_passes) and name.endswith(_LAST_SCALES):
            value.zero_()  # a new block in a trained pass starts as its shortcut alone
    if repeated := min(len(shape.passes) - known, known - 1):
        for index in range(known, len(shape.passes)):
            _copy_pass(start.weights, known - repeated + (index - known) % repeated, weights, index)
    weights |= {name: value for name, value in start.weights.items() if name in weights}
    weights["unmeasured"] = network.unmeasured
    if shape.denoising and shape.denoising.corrects_measured and not old.denoising:
        # Corrections of measured samples never reached the picture, so they mean nothing yet.
        holes = CFA.parse(start.pattern).holes(TOKEN, TOKEN)
        kept = torch.tensor(shape.unmeasured() | holes.reshape(-1, 1)).reshape(-1, 1, 1, 1)
        weights |= {name: value * kept for name, value in weights.items() if ".correct." in name}
    return start.model_copy(update={"architecture": shape, "weights": weights})


def _starts(old: Architecture, new: Architecture) -> bool:
    beginning = tuple(now[: len(had)] for now, had in zip(new.passes, old.passes, strict=False))
    same_widths = old.model_dump(include=_WIDTHS) == new.model_dump(include=_WIDTHS)
    keeps_parts = old.encoder <= new.encoder and old.denoising in (None, new.denoising)
    return same_widths and beginning == old.passes and keeps_parts


def _copy_pass(
    trained: dict[str, Tensor], source: int, fresh: dict[str, Tensor], index: int
) -> None:
    """A copy learns sooner than random weights. Its correction still starts at zero."""
    for name, value in trained.items():
        target = name.replace(f"passes.{source}.", f"passes.{index}.")
        fits = target != name and target in fresh and fresh[target].shape == value.shape
        if fits and ".correct." not in name:
            fresh[target] = value.clone()
