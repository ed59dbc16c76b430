"""`isp run`"""

import functools
from pathlib import Path
from typing import Any

import click

from isp_sdk.cli.console import progress_bar, say
from isp_sdk.cli.options import PATH, Reader, capture_options, set_option
from isp_sdk.cli.outputs import plan_outputs
from isp_sdk.errors import InputError, OutputError


@click.command()
@click.argument("files", nargs=-1, required=True, type=PATH)
@click.option("-p", "--pipeline", metavar="NAME|FILE", help="Without it, each file picks its own.")
@set_option
@click.option("-o", "--output", metavar="FILE|DIR/", help="[default: <stem>.png, here]")
@click.option("--to", "extension", help="The format in a folder: png, jpg, tif, npy or dng.")
@click.option(
    "--depth", type=click.Choice([8, 16, "float"], case_sensitive=False), help="Bits a channel."
)
@click.option("--quality", type=click.IntRange(1, 100), default=95, help="For JPEG.")
@click.option("--threads", type=click.IntRange(1), help="[default: every core]")
@capture_options
def run(
    files: tuple[Path, ...],
    pipeline: str | None,
    settings: dict[str, str],
    output: str | None,
    extension: str | None,
    depth: Any,
    quality: int,
    threads: int | None,
    reader: Reader,
) -> None:
    """Develop raw files. With several, it goes on past a bad one."""
    from isp_sdk.io.writing import check_output
    from isp_sdk.recognise import recognise
    from isp_sdk.sdk import Pipeline, fitting_pipeline, in_camera_colours

    targets = plan_outputs(files, output, extension)
    check_output(targets[0], depth)
    load = functools.cache(lambda name: Pipeline.load(name, settings))
    if pipeline:
        load(pipeline)

    def develop(path: Path, target: Path) -> None:
        frame = reader(path)
        chosen = load(pipeline or fitting_pipeline(recognise(frame)))
        if target.suffix.lower() == ".dng":
            chosen = in_camera_colours(chosen)
        with progress_bar(path.name) as report:
            picture = chosen.run(frame, threads=threads, progress=report)
        picture.save(target, depth=depth, quality=quality)
        for note in picture.metadata.notes:
            say("note", f"{path}: {note}")

    failed = False
    for path, target in zip(files, targets, strict=True):
        try:
            develop(path, target)
        except (InputError, OutputError) as error:
            say("error", error)
            failed = True
        except MemoryError:
            say(
                "error", f"{path}: not enough memory. Close other programs, or use fewer --threads."
            )
            failed = True
    if failed:
        raise SystemExit(1)
