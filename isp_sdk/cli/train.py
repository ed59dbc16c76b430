"""`isp train`"""

import shlex
import sys
from pathlib import Path

import click

from isp_sdk.cli.console import progress_bar
from isp_sdk.cli.extras import needing_extra
from isp_sdk.cli.options import PATH
from isp_sdk.errors import ConfigError

_POSITIVE = click.FloatRange(0, min_open=True)


@click.command()
@click.argument("photos", type=PATH)
@click.option("-o", "--output", type=PATH, required=True, help="The checkpoint to write.")
@click.option("--validation", type=PATH, help="Photos to score at every save.")
@click.option("--preset", default="bmtnet", help="bmtnet, bmtnet-fast or inpainter.")
@click.option("--cfa", default="hybridevs", help="The pattern to train for.")
@click.option("--minutes", type=_POSITIVE, help="A time budget.")
@click.option("--steps", type=click.IntRange(1), help="A budget that repeats exactly.")
@click.option("--seed", type=click.IntRange(0), default=0)
@click.option("--rate", type=_POSITIVE, default=4e-3, help="The first learning rate.")
@click.option("--crops", type=click.IntRange(1), default=10, help="Crops in a batch.")
@click.option("--side", type=click.IntRange(16), default=80, help="A multiple of 16 pixels.")
@click.option(
    "--camera-share",
    type=click.FloatRange(0, 1),
    default=0.3,
    help="Of crops that get a camera's colours, exposure and noise.",
)
@click.option("--init", type=PATH, help="Start from this checkpoint's network and weights.")
@click.option("--resume", is_flag=True, help="Continue the interrupted run in --output.")
@click.option("--inpainter", type=PATH, help="Fills the holes in training.  [default: ours]")
def train(
    photos: Path,
    output: Path,
    validation: Path | None,
    preset: str,
    cfa: str,
    minutes: float | None,
    steps: int | None,
    seed: int,
    rate: float,
    crops: int,
    side: int,
    camera_share: float,
    init: Path | None,
    resume: bool,
    inpainter: Path | None,
) -> None:
    """Train a network on a folder of photos."""
    from isp_sdk.cfa import CFA
    from isp_sdk.training.batches import MARGIN
    from isp_sdk.training.presets import preset_architecture

    with needing_extra("train"):
        from isp_sdk.training import loop, setup
        from isp_sdk.training.checkpoint import Checkpoint, Recipe, Run

    if resume:
        checkpoint = Checkpoint.load(output)
        if checkpoint.runs[-1].progress >= 1:
            raise ConfigError(f"{output}: its run is finished. Train on from it with --init.")
        pictures = setup.load_photos(photos, checkpoint.runs[-1].recipe.side + 2 * MARGIN)
    else:
        if not (minutes or steps):
            raise ConfigError("Give a budget: --minutes or --steps.")
        if side % 16:
            raise ConfigError("--side must be a multiple of 16.")
        if output.exists():
            raise ConfigError(f"{output} exists. Continue its run with --resume, or name another.")
        pattern, start = CFA.parse(cfa), init and Checkpoint.load(init)
        shape = (
            start.architecture
            if start
            else preset_architecture(preset, setup.pattern_family(pattern))
        )
        setup.check_pattern(shape, pattern)
        pictures = setup.load_photos(photos, side + 2 * MARGIN)
        checkpoint = start or setup.fresh_checkpoint(shape, pictures, seed)
        recipe = Recipe(
            cfa=cfa,
            minutes=minutes,
            steps=steps,
            seed=seed,
            rate=rate,
            crops=crops,
            side=side,
            camera_share=camera_share,
        )
        checkpoint.runs.append(Run(command=shlex.join(["isp", *sys.argv[1:]]), recipe=recipe))
        checkpoint.optimiser = None
    scored = setup.load_photos(validation, 16) if validation else []
    filler = setup.frozen_inpainter(checkpoint, inpainter)
    with progress_bar("training") as report:
        loop.train(checkpoint, output, pictures, scored, filler, report)
