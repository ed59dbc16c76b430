"""Where each input's result goes, and whether it may."""

from __future__ import annotations

import io
import os
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from functools import wraps
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING

import click

from isp_sdk.core.errors import ConfigError

if TYPE_CHECKING:
    from isp_sdk.core.frame import Frame
    from isp_sdk.io.marks import Content

_OUTPUT_OPTIONS = ("output", "draw_events")

overwrite_option = click.option(
    "--overwrite",
    is_flag=True,
    help="Allow replacing a file that is not isp-sdk's own earlier result. Never an input.",
)


def hdr_option(command: Callable[..., None]) -> Callable[..., None]:
    """Adds `--hdr`, and hands it over among the `settings`."""

    @click.option("--hdr", is_flag=True, help="Write Ultra HDR JPEGs, for HDR displays too.")
    @wraps(command)
    def with_setting(hdr: bool, settings: dict[str, str], **options: object) -> None:
        command(settings=(settings | {"tone.hdr": "true"}) if hdr else settings, **options)

    return with_setting


def name_outputs(
    inputs: Sequence[Path], output: str | None, extension: str | None = None, usual: str = "png"
) -> list[Path]:
    """One for each input. Refuses a plan in which two would be the same."""
    from isp_sdk.io.originals import refuse_collisions

    suffix = "." + (extension or usual).lower().lstrip(".")
    if output is None or output.endswith(("/", os.sep)) or os.path.isdir(output):  # noqa: PTH112
        targets = [Path(output or "", path.stem + suffix) for path in inputs]
    elif extension and Path(output).suffix.lower() != suffix:
        raise ConfigError(
            f"-o {output} and --to {extension} disagree. For a folder, end -o with /."
        )
    else:
        targets = [Path(output)] * len(inputs)
    refuse_collisions(
        zip(inputs, targets, strict=True),
        "Give -o a folder (ending in /), or run them one at a time.",
    )
    return targets


def guard_outputs(
    targets: Sequence[Path], making: Content, overwrite: bool, also_read: Iterable[Path] = ()
) -> None:
    """Applies the rule of `io.originals`, before any work.

    Every file that the running command's arguments name is an input, and so is `also_read`.
    """
    from isp_sdk.api.inputs import files_among
    from isp_sdk.io.originals import identity, refusal, refuse_inputs

    if not (existing := list(filter(identity, targets))):
        return
    arguments = click.get_current_context().params
    named = files_among(value for name, value in arguments.items() if name not in _OUTPUT_OPTIONS)
    refuse_inputs(existing, chain(named, also_read))
    for target in () if overwrite else existing:
        if reason := refusal(target, making):
            raise ConfigError(f"{reason} Name another output, or allow it with --overwrite.")


def guard_codes(frame: Frame, target: Path, making: Content, overwrite: bool) -> None:
    """For undeveloped codes, which bear no result's mark. Their very bytes may be written again."""
    from isp_sdk.io.writing import check_output, encode

    with suppress(OSError):
        if target.is_file():
            encode(contents := io.BytesIO(), frame, target.suffix.lower(), check_output(target), 95)
            same_size = target.stat().st_size == len(contents.getbuffer())
            overwrite |= same_size and target.read_bytes() == contents.getbuffer()
    guard_outputs([target], making, overwrite)
