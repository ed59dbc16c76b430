"""`isp train`"""

import shlex
import sys
from pathlib import Path
from typing import Any

import click

from isp_sdk.cli.console import progress_bar
from isp_sdk.cli.options import PATH
from isp_sdk.cli.outputs import guard_outputs, overwrite_option
from isp_sdk.core.errors import ConfigError, needing_extra

_POSITIVE = click.FloatRange(0, min_open=True)


@click.command()
@click.argument("photos", type=PATH)
@click.option("-o", "--output", type=PATH, required=True, help="The checkpoint to write.")
@overwrite_option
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
    "--rate", type=_POSITIVE, help="The first learning rate.  [default: 5e-3, or 5e-4 with --init]"
)
@click.option("--crops", type=click.IntRange(1), default=10, help="Crops in a batch.")
@click.option(
    "--reuse",
    type=click.IntRange(1),
    default=1,
    help="Steps for each batch that is simulated. More keeps a GPU busy.",
)
@click.option("--side", type=click.IntRange(16), help="Of a crop, in pixels.  [default: 80 or 96]")
@click.option(
    "--camera-share",
    type=click.FloatRange(0, 1),
    help="Of crops that get a camera's colours, exposure and noise.  [default: 0.82]",
)
@click.option(
    "--noise",
    type=(click.FloatRange(0, 1),) * 2,
    metavar="SHOT READ",
    help="Your sensor's, with white at 1: variance = SHOT × signal + READ².",
)
@click.option(
    "--denoise",
    type=click.Choice(["any", "faint", "strong"], case_sensitive=False),
    is_flag=False,
    flag_value="any",
    help="The range of noise that the network is told of, and learns to remove.",
)
@click.option(
    "--other-sites-share",
    type=click.FloatRange(0, 1),
    default=0.12,
    help="Of crops that get other event sites, or none.",
)
@click.option(
    "--picked-share",
    type=click.FloatRange(0, 1, min_open=True),
    default=0.5,
    help="Of windows that get the later passes. More is slower, and a little better.",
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
    overwrite: bool,
    validation: Path | None,
    resume: bool,
    inpainter: str,
    compiled: bool,
    **options: Any,
) -> None:
    """Train a network on a folder of photos.

    A photo with a MIPI 2024 .bin of the same name, anywhere in the folder, is paired with it.
    """
    from isp_sdk.io.marks import Content
    from isp_sdk.tools.training.examples import example_files, load_examples

    with needing_extra("train"):
        from isp_sdk.tools.training import loop, setup

    if output.exists() and not resume:
        if not overwrite:  # even for a checkpoint of ours, which holds hours of work
            raise ConfigError(
                f"{output} exists. Continue its run with --resume, name another, "
                "or allow replacing it with --overwrite."
            )
        read = (path for folder in (photos, validation) if folder for path in example_files(folder))
        guard_outputs([output], Content.NOTHING, overwrite, read)
    scored = load_examples(validation, 32) if validation else []
    if resume:
        checkpoint, examples = setup.resumed_run(photos, output)
    else:
        request = setup.Request(command=shlex.join(["isp", *sys.argv[1:]]), **options)
        checkpoint, examples = setup.new_run(request, photos, scored)
    filler = setup.frozen_inpainter(checkpoint, inpainter)
    with progress_bar("training") as report:
        loop.train(checkpoint, output, examples, scored, filler, report, compiled)
