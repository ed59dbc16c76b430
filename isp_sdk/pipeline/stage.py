"""What a stage is: parameters, and arithmetic that knows nothing of tiles or threads."""

import re
from abc import abstractmethod
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, ClassVar, Literal, get_args, get_origin

from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict, ValidationError, ValidationInfo, field_validator

from isp_sdk.core.errors import ConfigError
from isp_sdk.core.frame import Domain, Frame
from isp_sdk.core.frame import Samples as Samples
from isp_sdk.core.geometry import Rect
from isp_sdk.core.metadata import Metadata

Device = Literal["auto", "cpu", "cuda"]


@dataclass(frozen=True)
class Source:
    """A stage's input, before any of it is computed."""

    domain: Domain
    metadata: Metadata
    overview: Callable[[], Samples]
    """A reduced copy of the whole input. A mosaic keeps its pattern."""
    probe: Callable[[], Samples]
    """Unreduced squares from all over the input, side by side, with the pattern unbroken."""
    previous: Mapping[str, Any]
    """In a stream, what this stage applied to the frame before; otherwise empty."""
    device: Device


@dataclass(frozen=True)
class Step:
    """A stage with its values resolved for one frame."""

    metadata: Metadata
    apply: Callable[[NDArray[Any], Rect], Samples | Iterator[Samples]] | None = None
    """Takes the samples of a region and gives that region, whole or as bands of rows.

    It may overwrite all but raw codes.
    """
    applied: Mapping[str, Any] = field(default_factory=dict)
    halo: int = 0
    """How far inside a region its edge can spoil the result, except at the frame's own edge."""
    alignment: int = 1
    largest_tile: int = 4096
    reduction: int = 1
    """How many times smaller its result is, on each side."""

    @property
    def is_pointwise(self) -> bool:
        return (self.halo, self.alignment, self.reduction) == (0, 1, 1)


class Stage(BaseModel):
    """Subclasses declare their parameters as fields, and register under `isp_sdk.stages`."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    domains: ClassVar[Mapping[Domain, Domain]]
    """What it gives, for each domain that it takes."""
    keeps_statistics: ClassVar[bool] = False
    """Whether it leaves the scene's local means alone, but for what its metadata declares."""

    def inspect(self, frame: Frame) -> Metadata:
        """Settles what the capture is, or refuses it. Every stage is asked before any prepares."""
        return frame.metadata

    @abstractmethod
    def prepare(self, source: Source) -> Step: ...

    def __init__(self, /, **parameters: Any) -> None:
        try:
            super().__init__(**parameters)
        except ValidationError as error:
            raise ConfigError(f"{type(self).__name__}: {explain(error, parameters)[1]}") from error

    # As for pydantic's own: validation from a file must not come through here.
    __init__.__pydantic_base_init__ = True  # type: ignore[attr-defined]

    def __call__(self, frame: Frame) -> Frame:
        """Runs this stage alone."""
        from isp_sdk.pipeline.runner import run_alone

        return run_alone(self, frame)

    @classmethod
    def default_name(cls) -> str:
        return re.sub(r"(?<=[a-z0-9])(?=[A-Z])", "_", cls.__name__).lower()

    @field_validator("*", mode="before")
    @classmethod
    def _keywords_in_any_case(cls, value: object, info: ValidationInfo) -> object:
        keywords = _keywords(cls.model_fields[str(info.field_name)].annotation)
        if isinstance(value, str):
            return next((word for word in keywords if _folded(word) == _folded(value)), value)
        return value


def explain(error: ValidationError, values: Mapping[str, Any]) -> tuple[str, str]:
    """The first parameter at fault, and a sentence on it."""
    problems = error.errors()
    key = str(problems[0]["loc"][0]) if problems[0]["loc"] else ""
    # A union complains once for each of its members.
    reasons = dict.fromkeys(
        problem["msg"].removeprefix("Value error, ").removeprefix("Input ").rstrip(".")
        for problem in problems
        if problem["loc"][:1] == problems[0]["loc"][:1]
    )
    fault = f"{key} can't be {values[key]!r}" if key in values else key or "its parameters"
    return key, f"{fault}: {', or '.join(reasons)}."


def _keywords(annotation: object) -> list[str]:
    if get_origin(annotation) is Literal:
        return [word for word in get_args(annotation) if isinstance(word, str)]
    return [word for part in get_args(annotation) for word in _keywords(part)]


def _folded(text: str) -> str:
    return "".join(filter(str.isalnum, text.lower()))
