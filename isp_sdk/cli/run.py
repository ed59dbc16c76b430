"""`isp run`"""

import gc
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import click

from isp_sdk.cli.console import progress_bar, say
from isp_sdk.cli.options import PATH, capture_options, developing_options, exposures_option
from isp_sdk.cli.outputs import (
    guard_codes,
    guard_outputs,
    hdr_option,
    name_outputs,
    overwrite_option,
)
from isp_sdk.core.errors import ConfigError, IspError


@contextmanager
def _without_collecting() -> Iterator[None]:
    """Imports make many objects and no garbage, so collecting meanwhile only slows the start."""
    gc.disable()
    try:
        yield
    finally:
        gc.enable()


@click.command()
@click.argument("files", nargs=-1, required=True, type=PATH)
@click.option("-o", "--output", metavar="FILE|DIR/", help="[default: <stem>.png, here]")
@click.option(
    "--burst",
    is_flag=True,
    help="Merge all their frames into one picture, of the first frame or of --frame.",
)
@overwrite_option
@developing_options
@exposures_option
@hdr_option
@click.option("--timing", is_flag=True, help="Print each stage's time, summed over the threads.")
@capture_options
def run(
    files: tuple[Path, ...],
    output: str | None,
    burst: bool,
    overwrite: bool,
    to: str | None,
    depth: Any,
    quality: int,
    threads: int | None,
    timing: bool,
    **developing: Any,
) -> None:
    """Develop raw files. With several, it goes on past a bad one."""
    with _without_collecting():
        from isp_sdk.api.develop import Developer
        from isp_sdk.api.inputs import files_behind
        from isp_sdk.io.marks import Content
        from isp_sdk.io.writing import check_output

        developer = Developer.of(**developing)
    developer.check_count(len(files))
    firsts = files[:1] if burst else files
    targets = name_outputs(firsts, output, to, developer.usual_extension)
    leaves_codes = developer.result_domain.is_raw  # their target is judged once they are known
    guard_outputs(
        targets, Content.PICTURE, overwrite or leaves_codes, files_behind(developer, files)
    )
    check_output(targets[0], depth)
    developer.check_format(targets[0].suffix)

    def develop(path: Path, target: Path) -> None:
        frames = developer.read_burst(files) if burst else [developer.read(path)]
        kind = target.suffix.lower(), check_output(target, depth)
        with progress_bar(path.name) as report:
            picture = developer.develop(frames, developer.pick(frames[0]), *kind, threads, report)
        if leaves_codes:
            guard_codes(picture, target, Content.PICTURE, overwrite)
        picture.save(target, depth=depth, quality=quality)
        for name, seconds in picture.seconds.items() if timing else ():
            say("time", f"{path}: {name:<18}{seconds:7.3f} s")
        for note in picture.notes:
            say("note", f"{path}: {note}")

    status = 0
    for path, target in zip(firsts, targets, strict=True):
        try:
            develop(path, target)
        except IspError as error:
            say("error", error)
            status = max(status, 2 if isinstance(error, ConfigError) else 1)
        except MemoryError:
            say("error", f"{path}: not enough memory. Free some, or use fewer --threads.")
            status = max(status, 1)
    if status:
        raise SystemExit(status)
