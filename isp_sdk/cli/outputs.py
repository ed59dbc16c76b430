"""Where each input's result goes."""

import os
import sys
from collections.abc import Sequence
from pathlib import Path

from isp_sdk.errors import ConfigError


def plan_outputs(
    inputs: Sequence[Path], output: str | None, extension: str | None = None, usual: str = "png"
) -> list[Path]:
    """Refuses a plan in which one result would replace another, or an input."""
    suffix = "." + (extension or usual).lower().lstrip(".")
    if output is None or output.endswith(("/", os.sep)) or Path(output).is_dir():
        targets = [Path(output or "", path.stem + suffix) for path in inputs]
    elif extension and Path(output).suffix.lower() != suffix:
        raise ConfigError(
            f"-o {output} and --to {extension} disagree. For a folder, end -o with /."
        )
    else:
        targets = [Path(output)] * len(inputs)

    sources = {_identity(path): path for path in inputs}
    claimed: dict[object, Path] = {}
    for path, target in zip(inputs, targets, strict=True):
        identity = _identity(target)
        if identity in sources:
            raise ConfigError(
                f"{target} would replace the input {sources[identity]}. Name another with -o."
            )
        if identity in claimed:
            raise ConfigError(
                f"{claimed[identity]} and {path} would both be written to {target}. "
                "Give -o a folder (ending in /), or run them one at a time."
            )
        claimed[identity] = path
    return targets


def _identity(path: Path) -> object:
    """The same for every name of one file, whether or not it exists yet."""
    try:
        status = path.stat()
    except OSError:
        name = os.path.realpath(path)
        return name if sys.platform == "linux" else name.casefold()
    return status.st_dev, status.st_ino
