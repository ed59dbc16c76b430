"""Where each input's result goes."""

import os
from collections.abc import Sequence
from pathlib import Path

import click

from isp_sdk.core.errors import ConfigError

overwrite_option = click.option(
    "--overwrite",
    is_flag=True,
    help="Allow replacing a camera's file and, in a batch, a picture that is another program's, "
    "was edited, or came from another capture.",
)


def plan_outputs(
    inputs: Sequence[Path],
    output: str | None,
    extension: str | None = None,
    usual: str = "png",
    *,
    overwrite: bool | None = None,
    simulating: bool = False,
) -> list[Path]:
    """Refuses a plan in which a result would replace another, an input or an original.

    `overwrite` is None for a command without that flag. A simulation may replace an earlier one.
    """
    from isp_sdk.io.originals import ORIGINALS, Content, refusal, refuse_collisions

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
    kept = ORIGINALS - {Content.SIMULATION} if simulating else ORIGINALS
    for target in () if overwrite else targets:
        if reason := refusal(target, kept):
            flag = "" if overwrite is None else ", or allow it with --overwrite"
            raise ConfigError(f"{reason} Name another output with -o{flag}.")
    return targets
