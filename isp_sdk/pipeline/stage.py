"""What a stage is: parameters, and arithmetic that knows nothing of tiles or threads."""

from __future__ import annotations

import re
from abc import abstractmethod
from collections.abc import Mapping, Set
from typing import Any, ClassVar, Literal, Self

from pydantic import BaseModel, ConfigDict, ValidationError, ValidationInfo, field_validator

from isp_sdk.core.errors import ConfigError
from isp_sdk.core.frame import Domain, Frame
from isp_sdk.core.frame import Samples as Samples
from isp_sdk.core.layers import Layer
from isp_sdk.core.metadata import Metadata
from isp_sdk.pipeline.graph_step import GraphSource, GraphStep
from isp_sdk.pipeline.parameters import as_typed, explain
from isp_sdk.pipeline.step import Device as Device
from isp_sdk.pipeline.step import Source as Source
from isp_sdk.pipeline.step import Step as Step

Need = Literal["crop", "filled_holes", "no_gain", "white_balance"]


class Stage(BaseModel):
    """A frozen pydantic model whose fields are its parameters. It registers under `isp_sdk.stages`.

    A subclass declares `domains` and writes `prepare`. All else is optional.

    >>> import numpy as np
    >>> class Halve(Stage):
    ...     domains: ClassVar = {Domain.RAW_RGB: Domain.CAMERA_RGB}
    ...     def prepare(self, source):
    ...         return Step(source.metadata, lambda samples, region: samples / 2)
    >>> Halve()(Frame.from_array(np.ones((1, 1, 3)))).samples.tolist()
    [[[0.5, 0.5, 0.5]]]
    """

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    domains: ClassVar[Mapping[Domain, Domain]]
    """What it gives, for each domain that it takes."""
    needs: ClassVar[Set[Need]] = frozenset()
    """What must hold of its input. The runner sees to it, or notes what is wrong."""
    keeps_statistics: ClassVar[bool] = False
    """Whether it leaves the scene's local means alone, but for what its metadata declares."""
    controls: ClassVar[Set[str]] = frozenset()
    """The parameters that a caller sets by these names alone, whatever the stage is called."""
    graph_on_cuda: ClassVar[bool] = False
    """Whether its graph follows all that a frame settles, so that a run on CUDA may use it."""

    def capture_layer(self) -> Layer:
        """What its parameters state about the capture, such as a black level."""
        return Layer()

    def inspect(self, frame: Frame) -> Metadata:
        """Settles what the capture is, or refuses it. Every stage is asked before any prepares."""
        return frame.metadata

    @abstractmethod
    def prepare(self, source: Source) -> Step:
        """Resolves this stage's values for one frame, before any pixel is computed."""

    def graph(self, source: GraphSource) -> GraphStep | None:
        """Gives this stage as ONNX nodes, from a sensor profile and without a frame; or None."""
        return None

    def for_dng(self) -> Stage | None:
        """What runs in its place when the output is a DNG, whose reader does colour and tone."""
        finished = set(self.domains.values()) <= {Domain.LINEAR_RGB, Domain.DISPLAY}
        return None if finished else self

    def for_burst(self, applied: Mapping[str, Any]) -> Stage:
        """What runs in its place on a burst's other frames, given what it applied to the first."""
        return self

    def with_controls(self, values: Mapping[str, Any]) -> Self:
        """A copy with some of its `controls` set by a caller."""
        return type(self)(**dict(self) | dict(values))

    def passes_rgb(self) -> bool:
        """Whether its pipeline also takes RGB captures, which then skip the stages for mosaics."""
        return False

    def remembers(self, applied: Mapping[str, Any]) -> bool:
        """Whether a stream's next frame gets these values as `source.previous`."""
        return True

    def __init__(self, /, **parameters: Any) -> None:
        try:
            super().__init__(**parameters)
        except ValidationError as error:
            raise ConfigError(f"{type(self).__name__}: {explain(error, parameters)[1]}") from error

    # Keeps `model_validate` from calling this `__init__`, which would lose the file's context.
    __init__.__pydantic_base_init__ = True  # type: ignore[attr-defined]

    def __call__(self, frame: Frame) -> Frame:
        """Runs this stage alone."""
        from isp_sdk.pipeline.runner import run_alone

        return run_alone(self, frame)

    @classmethod
    def default_name(cls) -> str:
        """Its name in a list of stages: `white_balance` for `WhiteBalance`."""
        return re.sub(r"(?<=[a-z0-9])(?=[A-Z])", "_", cls.__name__).lower()

    @field_validator("*", mode="before")
    @classmethod
    def _as_people_type_it(cls, value: object, info: ValidationInfo) -> object:
        return as_typed(value, cls.model_fields[str(info.field_name)].annotation, info)
