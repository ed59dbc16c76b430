"""Adds passes and blocks to a trained network, leaving its picture as it is until it trains on."""

import torch
from torch import Tensor

from isp_sdk.core.cfa import CFA
from isp_sdk.core.errors import ConfigError
from isp_sdk.network.architecture import TOKEN, AnyArchitecture, Architecture
from isp_sdk.tools.training.bmtnet.network import Network
from isp_sdk.tools.training.checkpoint import Checkpoint

Weights = dict[str, Tensor]

_SHARED = {"task", "family", "reach", "probes", "filters", "feedback", "bank", "level"}
_LAST_LAYERS = tuple(
    f"{layer}.{part}" for layer in ("conv", "project", "narrow") for part in ("scale", "bias")
)
_INTO_THE_TRUNK = (*_LAST_LAYERS, "sense.weight", "contrast_weight")
_SMOOTHING = ("smoothing.spread",)
_INTO_THE_PICTURE = ("correct.weight", *_SMOOTHING)


def grown(start: Checkpoint, shape: AnyArchitecture, seed: int) -> Checkpoint:
    old = start.architecture
    if shape == old:
        return start
    if isinstance(old, Architecture) and isinstance(shape, Architecture) and not old.denoising:
        old = (
            old.model_copy(update={"passes": old.passes[: len(shape.passes)]})
            if shape.denoising
            else old
        )
    if not (
        isinstance(old, Architecture) and isinstance(shape, Architecture) and _starts(old, shape)
    ):
        raise ConfigError("The --init model is not the start of this --preset. Leave one out.")
    torch.manual_seed(seed)
    network, places = Network(shape), _places(old, shape)
    if network.shrinkage and not old.denoising:
        network.shrinkage.fit_linear_part(start.weights["analysis"], start.weights["base"])
    weights = network.state_dict()
    for index in range(len(shape.passes)):
        if index in places:
            # A new block starts as its shortcut alone. New smoothing starts at nothing too, unless
            # the network is only now learning to denoise.
            _silence(weights, index, _LAST_LAYERS + _SMOOTHING * bool(old.denoising))
            weights |= _moved(start.weights, places.index(index), weights, index)
            continue
        # A copy of a trained pass learns sooner than random weights do.
        earlier = [number for number, place in enumerate(places) if number and place < index]
        if earlier:
            weights |= _moved(start.weights, earlier[index % len(earlier)], weights, index)
        _silence(weights, index, _INTO_THE_PICTURE + _INTO_THE_TRUNK * (index < places[-1]))
    weights |= {
        n: v for n, v in start.weights.items() if n in weights and not n.startswith("passes.")
    }
    if shape.denoising and shape.denoising.corrects_measured and not old.denoising:
        # Corrections of measured samples never reached the picture, so they mean nothing yet.
        holes = CFA.parse(start.pattern).holes(TOKEN, TOKEN)
        kept = torch.tensor(shape.unmeasured() | holes.reshape(-1, 1)).reshape(-1, 1, 1, 1)
        weights |= {name: value * kept for name, value in weights.items() if ".correct." in name}
    return start.model_copy(update={"architecture": shape, "weights": weights})


def _places(old: Architecture, new: Architecture) -> list[int]:
    """Of the trained passes. New full ones go ahead of the picked ones."""
    return [*range(old.full_passes), *range(new.full_passes, new.full_passes + old.picked_passes)]


def _starts(old: Architecture, new: Architecture) -> bool:
    return (
        old.model_dump(include=_SHARED) == new.model_dump(include=_SHARED)
        and old.full_passes <= new.full_passes
        and old.picked_passes <= new.picked_passes
        and old.encoder <= new.encoder
        and all(
            new.passes[place][: len(had)] == had
            and old.smoothing[number] in (0, new.smoothing[place])
            for number, (had, place) in enumerate(zip(old.passes, _places(old, new), strict=True))
        )
    )


def _moved(trained: Weights, source: int, fresh: Weights, index: int) -> Weights:
    """Those of one pass's weights that fit another, under its names."""
    renamed = {
        name.replace(f"passes.{source}.", f"passes.{index}."): value.clone()
        for name, value in trained.items()
        if name.startswith(f"passes.{source}.")
    }
    return {
        n: value for n, value in renamed.items() if n in fresh and fresh[n].shape == value.shape
    }


def _silence(weights: Weights, index: int, endings: tuple[str, ...]) -> None:
    for name, value in weights.items():
        if name.startswith(f"passes.{index}.") and name.endswith(endings):
            value.zero_()
