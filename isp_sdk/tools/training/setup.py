"""Checks what a training run is asked to do, and gathers what it starts from."""

from pathlib import Path
from typing import NamedTuple

import torch

from isp_sdk.core.cfa import CFA, FAMILIES
from isp_sdk.core.errors import ConfigError
from isp_sdk.network.architecture import TOKEN, AnyArchitecture
from isp_sdk.network.catalogue import shipped_model
from isp_sdk.tools.training.batches import MARGIN, Example
from isp_sdk.tools.training.bmtnet.network import Network
from isp_sdk.tools.training.checkpoint import Checkpoint, untrained
from isp_sdk.tools.training.distil import distil
from isp_sdk.tools.training.examples import load_examples
from isp_sdk.tools.training.export import import_model
from isp_sdk.tools.training.exposures import NoiseRange
from isp_sdk.tools.training.growth import grown
from isp_sdk.tools.training.presets import denoising_form, preset_architecture
from isp_sdk.tools.training.recipe import Recipe, Run
from isp_sdk.tools.training.statistics import measure_covariance

_USUAL_SIDE = 80
_FRESH_RATE, _FINE_TUNING_RATE = 5e-3, 5e-4
_CAMERA_SHARE = 0.82  # the rest keep a photo's own values, as the MIPI challenge's captures do


class Request(NamedTuple):
    """A new run, as the options of `isp train` state it. None stands for one that was left out."""

    command: str
    preset: str | None
    init: str | None
    teacher: str | None
    denoise: NoiseRange | None
    cfa: str
    minutes: float | None
    steps: int | None
    seed: int
    rate: float | None
    crops: int
    side: int | None
    camera_share: float | None
    noise: tuple[float, float] | None
    other_sites_share: float
    picked_share: float
    reuse: int


def new_run(
    request: Request, photos: Path, held_out: list[Example]
) -> tuple[Checkpoint, list[Example]]:
    """A checkpoint whose last run is at step 0, and the examples to train it on."""
    if not (request.minutes or request.steps):
        raise ConfigError("Give a budget: --minutes or --steps.")
    cfa = CFA.parse(request.cfa)
    start = trained_checkpoint(request.init, cfa.family) if request.init else None
    shape = _architecture(request, cfa, start)
    recipe = _recipe(request, shape)
    if request.teacher and not shape.encoder:
        raise ConfigError("This network has no encoder to teach. Leave --teacher out.")

    examples = load_examples(photos, recipe.side + 2 * MARGIN)
    seed = request.seed
    checkpoint = grown(start, shape, seed) if start else fresh_checkpoint(shape, examples, seed)
    if request.teacher or (shape.encoder and not (start and start.architecture.encoder)):
        fit_encoder(checkpoint, request.teacher, examples, held_out)
    checkpoint.runs.append(Run(command=request.command, recipe=recipe))
    check_pairs(checkpoint, examples)
    return checkpoint, examples


def resumed_run(photos: Path, output: Path) -> tuple[Checkpoint, list[Example]]:
    """The checkpoint of an interrupted run, and the examples to go on with."""
    checkpoint = Checkpoint.load(output)
    if checkpoint.runs[-1].progress >= 1:
        raise ConfigError(f"{output}: its run is finished. Train on from it with --init.")
    examples = load_examples(photos, checkpoint.runs[-1].recipe.side + 2 * MARGIN)
    check_pairs(checkpoint, examples)
    return checkpoint, examples


def _architecture(request: Request, cfa: CFA, start: Checkpoint | None) -> AnyArchitecture:
    if start and not request.preset:
        shape = start.architecture
    else:
        shape = preset_architecture(request.preset or "bmtnet", pattern_family(cfa))
    shape = denoising_form(shape, request.denoise) if request.denoise else shape
    check_pattern(shape, cfa)
    return shape


def _recipe(request: Request, shape: AnyArchitecture) -> Recipe:
    side = request.side or _USUAL_SIDE + -_USUAL_SIDE % shape.alignment
    if side % (multiple := max(16, shape.alignment)):
        raise ConfigError(f"--side must be a multiple of {multiple} for this network.")
    rate = request.rate or (_FINE_TUNING_RATE if request.init else _FRESH_RATE)
    settled = {"side": side, "rate": rate, "noise_range": request.denoise or "any"}
    if request.camera_share is None:
        takes_any = shape.level and request.denoise in (None, "any")
        settled["camera_share"] = _CAMERA_SHARE if takes_any else 1.0 if shape.denoising else 0.3
    stated = {name: getattr(request, name) for name in Recipe.model_fields.keys() - settled}
    return Recipe.model_validate(stated | settled)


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


def check_pairs(checkpoint: Checkpoint, examples: list[Example]) -> None:
    cfa, paired = CFA.parse(checkpoint.pattern), any(e.capture is not None for e in examples)
    if paired and (checkpoint.architecture.task == "inpaint" or not cfa.events):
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
    """The one that refines the holes of a demosaicer's crops, where a pipeline would."""
    shape = checkpoint.architecture
    if shape.task == "inpaint" or not CFA.parse(checkpoint.pattern).events:
        return None
    network = trained_checkpoint(source, "quad").network()
    if not isinstance(network, Network) or network.shape.task != "inpaint":
        raise ConfigError(f"{source}: not an inpainter. Name one that --preset inpainter trained.")
    return network
