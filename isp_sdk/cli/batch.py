"""`isp batch`"""

from contextlib import nullcontext
from pathlib import Path
from typing import Any

import click

from isp_sdk.cli.console import printable, progress_bar
from isp_sdk.cli.options import PATH, capture_options, developing_options, exposures_option
from isp_sdk.cli.outputs import hdr_option, overwrite_option


@click.command()
@click.argument("folders", nargs=-1, required=True, type=PATH)
@click.option("-o", "--output", type=PATH, required=True, help="The folder that mirrors them.")
@overwrite_option
@developing_options
@exposures_option
@hdr_option
@click.option("--match", metavar="GLOB", help="The names to take.  [default: raw extensions]")
@click.option(
    "--burst",
    type=click.Choice(["file", "folder"], case_sensitive=False),
    help="Merge the frames of each file, or all the captures of each folder.",
)
@click.option(
    "--memory",
    "memory_gib",
    type=click.FloatRange(0.1, 1e6),
    default=4.0,
    help="The budget, in GiB.",
)
@click.option("--scheduler", metavar="ADDRESS", help="Run on this Dask cluster.")
@capture_options
def batch(folders: tuple[Path, ...], settings: dict[str, str], **options: Any) -> None:
    """Develop the raw files below some folders: all those that are missing or stale."""
    from isp_sdk.tools.batch.processes import head_start

    remote = options["scheduler"]
    with nullcontext() if remote else head_start(options["threads"], options["memory_gib"]):
        from isp_sdk.tools.batch.coordinator import run_batch

        with progress_bar("developing") as report:
            summary = run_batch(folders, overrides=settings, progress=report, **options)
    click.echo(
        f"{summary.done} done, {summary.up_to_date} up to date, {summary.failed} failed. "
        f"Report: {printable(summary.report)}"
    )
    if summary.failed:
        raise SystemExit(1)
