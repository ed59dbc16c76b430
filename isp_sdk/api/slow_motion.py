"""One blurred frame and its events, as a clip of sharp instants."""

from collections.abc import Iterator

from isp_sdk.api.pipeline import Picture, Pipeline
from isp_sdk.core.errors import ConfigError
from isp_sdk.core.frame import Frame
from isp_sdk.stages.deblur import Deblur


def slow_motion(
    pipeline: Pipeline, frame: Frame, instants: int, threads: int | None = None
) -> Iterator[Picture]:
    """The pictures at the middles of that many equal parts of the exposure.

    Successive frames' clips then join without showing an instant twice.
    """
    names = [name for name, stage in pipeline.stages.items() if isinstance(stage, Deblur)]
    if not names:
        raise ConfigError("Slow motion needs a deblur stage. Use --pipeline deblur.yaml.")
    stages, name = pipeline.stages, names[0]
    settings: dict[str, object] = {}
    for instant in range(instants):
        settings["time"] = (instant + 0.5) / instants
        stages = stages | {name: stages[name].model_copy(update=settings)}
        picture = Pipeline(stages, device=pipeline.device).run(frame, threads=threads)
        settings["threshold"] = picture.applied[name]["threshold"]
        yield picture
