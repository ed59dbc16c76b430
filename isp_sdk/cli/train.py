"""`isp train`"""

import shlex
import sys
from pathlib import Path

import click

from isp_sdk.cli.console import progress_bar
from isp_sdk.cli.options import PATH
from isp_sdk.core.errors import ConfigError, needing_extra

_POSITIVE = click.FloatRange(0, min_open=True)
_USUAL_SIDE = 80


@click.command()
@click.argument("photos", type=PATH)
@click.option("-o", "--output", type=PATH, required=True, help="The checkpoint to write.")
@click.option("--validation", type=PATH, help="Photos to score at every save.")
@click.option(
    "--preset",
    help="bmtnet (the default), bmtnet-fast, bmtnet-large, paper or inpainter. "
    "With --init, the network to grow it into.",
)
@click.option("--cfa", default="hybridevs", help="The pattern to train for.")
@click.option("--minutes", type=_POSITIVE, help="A time budget.")
@click.option("--steps", type=click.IntRange(1), help="A budget that repeats exactly.")
@click.option("--seed", type=click.IntRange(0), default=0)
@click.option(
    "--rate", type=_POSITIVE, help="The first learning rate.  [default: 4e-3, or 5e-4 with --init]"
)
@click.option("--crops", type=click.IntRange(1), default=10, help="Crops in a batch.")
@click.option("--side", type=click.IntRange(16), help="Of a crop, in pixels.  [default: 80 or 96]")
@click.option(
    "--camera-share",
    type=click.FloatRange(0, 1),
    default=0.3,
    help="Of crops that get a camera's colours, exposure and noise.",
)
@click.option(
    "--noise",
    type=(click.FloatRange(0, 1),) * 2,
    metavar="SHOT READ",
    help="Your sensor's, with white at 1: variance = SHOT × signal + READ².",
)
@click.option(
    "--denoise", is_flag=True, help="Train a network that is told the noise and removes it."
)
@click.option(
    "--other-sites-share",
    type=click.FloatRange(0, 1),
    default=0.12,
    help="Of crops that get other event sites, or none.",
)
@click.option("--init", metavar="MODEL", help="Start from a model's name, a model or a checkpoint.")
@click.option("--resume", is_flag=True, help="Continue the interrupted run in --output.")
@click.option("--inpainter", default="inpainter", metavar="MODEL", help="Fills the holes.")
@click.option(
    "--teacher",
    metavar="NAME",
    help="Distil the encoder anew from facebook/dinov2-small, or another DINOv2 or its folder.",
)
@click.option(
    "--compile",
    "compiled",
    is_flag=True,
    help="Quicker steps, after some minutes in torch.compile. It needs a C++ compiler.",
)
def train(
    photos: Path,
    output: Path,
    validation: Path | None,
    preset: str | None,
    cfa: str,
    minutes: float | None,
    steps: int | None,
    seed: int,
    rate: float | None,
    crops: int,
    side: int | None,
    camera_share: float,
    noise: tuple[float, float] | None,
    denoise: bool,
    other_sites_share: float,
    init: str | None,
    resume: bool,
    inpainter: str,
    teacher: str | None,
    compiled: bool,
) -> None:
    """Train a network on a folder of photos.

    A photo with a MIPI 2024 .bin of the same name, anywhere in the folder, is paired with it.
    """
    from isp_sdk.core.cfa import CFA
    from isp_sdk.tools.training.batches import MARGIN
    from isp_sdk.tools.training.examples import load_examples
    from isp_sdk.tools.training.presets import denoising_form, preset_architecture

    with needing_extra("train"):
        from isp_sdk.tools.training import loop, setup
        from isp_sdk.tools.training.checkpoint import Checkpoint, Recipe, Run
        from isp_sdk.tools.training.growth import grown

    scored = load_examples(validation, 32) if validation else []
    if resume:
        checkpoint = Checkpoint.load(output)
        if checkpoint.runs[-1].progress >= 1:
            raise ConfigError(f"{output}: its run is finished. Train on from it with --init.")
        pictures = load_examples(photos, checkpoint.runs[-1].recipe.side + 2 * MARGIN)
    else:
        if not (minutes or steps):
            raise ConfigError("Give a budget: --minutes or --steps.")
        if output.exists():
            raise ConfigError(f"{output} exists. Continue its run with --resume, or name another.")
        pattern = CFA.parse(cfa)
        start = setup.trained_checkpoint(init, pattern.family) if init else None
        shape = (
            start.architecture
            if start and not preset
            else preset_architecture(preset or "bmtnet", setup.pattern_family(pattern))
        )
        shape = denoising_form(shape) if denoise else shape
        setup.check_pattern(shape, pattern)
        side = side or _USUAL_SIDE + -_USUAL_SIDE % shape.alignment
        if side % (multiple := max(16, shape.alignment)):
            raise ConfigError(f"--side must be a multiple of {multiple} for this network.")
        if teacher and not shape.encoder:
            raise ConfigError("This network has no encoder to teach. Leave --teacher out.")
        pictures = load_examples(photos, side + 2 * MARGIN)
        checkpoint = (
            grown(start, shape, seed) if start else setup.fresh_checkpoint(shape, pictures, seed)
        )
        if teacher or (shape.encoder and not (start and start.architecture.encoder)):
            setup.fit_encoder(checkpoint, teacher, pictures, scored)
        recipe = Recipe(
            cfa=cfa,
            minutes=minutes,
            steps=steps,
            seed=seed,
            rate=rate or (5e-4 if init else 4e-3),
            crops=crops,
            side=side,
            camera_share=camera_share,
            noise=noise,
            other_sites_share=other_sites_share,
        )
        checkpoint.runs.append(Run(command=shlex.join(["isp", *sys.argv[1:]]), recipe=recipe))
    if any(example.capture is not None for example in pictures):
        setup.check_pairs(checkpoint)
    filler = setup.frozen_inpainter(checkpoint, inpainter)
    with progress_bar("training") as report:
        loop.train(checkpoint, output, pictures, scored, filler, report, compiled)
