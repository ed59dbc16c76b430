"""What a worker does with one file, wherever it runs."""

import hashlib
import os
import secrets
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from importlib.metadata import version
from importlib.resources import files
from pathlib import Path
from typing import NamedTuple

from isp_sdk.develop import Developer
from isp_sdk.errors import IspError
from isp_sdk.io.atomic import new_file, writing
from isp_sdk.io.sensor.formatting import format_profile
from isp_sdk.io.sensor.sensor import profile_of
from isp_sdk.io.writing import Depth, encode

_BYTES_A_PIXEL = 22  # the codes, the float picture, and two copies for the encoder
_BYTES_A_TILE_PIXEL, _TILE_PIXELS = 60, 2200 * 2200


class Task(NamedTuple):
    source: Path
    target: Path
    threads: int


class Outcome(NamedTuple):
    written: Path | None = None
    """The finished result, which the coordinator records and only then moves into place."""
    notes: tuple[str, ...] = ()
    error: str | None = None
    seconds: float = 0


@dataclass(frozen=True)
class Job:
    developer: Developer
    suffix: str
    depth: Depth
    quality: int
    scratch: Path

    def fingerprint(self) -> str:
        """Changes with anything but the input that could change a result."""
        settings: list[object] = [version("isp-sdk"), self.suffix, self.depth, self.quality]
        options = dict(self.developer.read_options)
        if sensor := options.pop("sensor", None):
            settings.append(format_profile(profile_of(sensor)))
        settings.append(sorted(options.items()))
        models = Path(str(files("isp_sdk.models")))
        named = sorted(path for path in models.iterdir() if path.suffix in (".onnx", ".json"))
        for pipeline in self.developer.pipelines.values():
            for stage in pipeline.stages.values():
                settings.append(
                    (type(stage).__module__, type(stage).__name__, stage.model_dump_json())
                )
                paths = (Path(value) for _, value in stage if isinstance(value, str | Path))
                named += [path for path in paths if os.path.isfile(path)]  # noqa: PTH113
        digest = hashlib.sha256(repr(settings).encode())
        for path in named:
            with path.open("rb") as stream:
                digest.update(hashlib.file_digest(stream, "sha256").digest())
        return digest.hexdigest()[:32]

    def run(self, task: Task, admit: Callable[[int], None] = lambda size: None) -> Outcome:
        """`admit` is told the memory that the rest will take, and returns when there is room."""
        started, written = time.monotonic(), self.scratch / f"{secrets.token_hex(8)}.partial"
        try:
            frame = self.developer.read(task.source)
            pixels = frame.bounds.bottom * frame.bounds.right
            admit(
                pixels * _BYTES_A_PIXEL
                + min(pixels, task.threads * _TILE_PIXELS) * _BYTES_A_TILE_PIXEL
            )
            picture = self.developer.develop(frame, self.suffix, task.threads)
            with writing(task.target), new_file(written) as stream:
                encode(stream, picture, self.suffix, self.depth, self.quality)
        except Exception as error:  # whatever one file does, the rest go on
            with suppress(OSError):
                written.unlink()
            return Outcome(
                error=str(error)
                if isinstance(error, IspError)
                else f"{task.source}: failed with {error!r}."
            )
        return Outcome(written, picture.notes, seconds=time.monotonic() - started)
