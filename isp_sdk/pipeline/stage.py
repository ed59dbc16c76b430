"""What a stage is: parameters, and arithmetic that knows nothing of tiles or threads."""

from abc import abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, ClassVar, Literal, get_args, get_origin

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict, ValidationInfo, field_validator

from isp_sdk.frame import Domain, Frame
from isp_sdk.geometry import Rect
from isp_sdk.metadata import Metadata

Samples = NDArray[np.float32]


@dataclass(frozen=True)
class Source:
    """A stage's input, before any of it is computed."""

    domain: Domain
    metadata: Metadata
    overview: Callable[[], Samples]
    """A reduced copy of the whole input. A mosaic keeps its pattern."""


@dataclass(frozen=True)
class Step:
    """A stage with its values resolved for one frame."""

    metadata: Metadata
    apply: Callable[[NDArray[Any], Rect], Samples] | None = None
    """Takes the samples of a region and gives that region. It may overwrite all but raw codes."""
    applied: Mapping[str, Any] = field(default_factory=dict)
    halo: int = 0
    """How far inside a region its edge can spoil the result, except at the frame's own edge."""
    alignment: int = 1
    largest_tile: int = 1536


class Stage(BaseModel):
    """Subclasses declare their parameters as fields, and register under `isp_sdk.stages`."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    domains: ClassVar[Mapping[Domain, Domain]]
    """What it gives, for each domain that it takes."""

    def inspect(self, frame: Frame) -> Metadata:
        """Settles what the capture is, or refuses it. Every stage is asked before any prepares."""
        return frame.metadata

    @abstractmethod
    def prepare(self, source: Source) -> Step: ...

    @field_validator("*", mode="before")
    @classmethod
    def _keywords_in_any_case(cls, value: object, info: ValidationInfo) -> object:
        keywords = _keywords(cls.model_fields[str(info.field_name)].annotation)
        if isinstance(value, str):
            return next((word for word in keywords if _folded(word) == _folded(value)), value)
        return value


def _keywords(annotation: object) -> list[str]:
    if get_origin(annotation) is Literal:
        return [word for word in get_args(annotation) if isinstance(word, str)]
    return [word for part in get_args(annotation) for word in _keywords(part)]


def _folded(text: str) -> str:
    return "".join(filter(str.isalnum, text.lower()))
