"""What a search of the samples gives, and what every search must be able to do."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import ClassVar, Generic, TypeVar

import numpy as np
from numpy.typing import NDArray

from isp_sdk.core.frame import Frame
from isp_sdk.core.metadata import Metadata

Value = TypeVar("Value")


@dataclass(frozen=True, eq=False)
class Finding(Generic[Value]):
    """Something that the samples show of their sensor. It changes a picture only if `certain`.

    >>> Finding(2, "row 2 may be junk", "it is rough", "List it.", certain=False).note
    'row 2 may be junk: it is rough. The samples are left as they are. List it.'
    """

    value: Value
    claim: str
    evidence: str
    advice: str
    """How to overrule a certain finding, or to act on one that is not."""
    certain: bool = True
    """Whether no scene behind a lens could have given the evidence."""

    @property
    def note(self) -> str:
        left = "" if self.certain else "The samples are left as they are. "
        return f"{self.claim}: {self.evidence}. {left}{self.advice}"


class Search(ABC, Generic[Value]):
    """For one property of a sensor. It keeps no state: `Findings` remembers, and decides when."""

    name: ClassVar[str]
    shows_in_any_scene: ClassVar[bool] = True
    """If not, a stream must seek it in every frame."""
    takes_quad_exposures: ClassVar[bool] = False
    """Whether its evidence holds where the pixels of a quad have different exposures."""

    @abstractmethod
    def is_open(self, frame: Frame) -> bool:
        """Whether such a frame can have it, and nobody has stated it."""

    @abstractmethod
    def seek(self, frame: Frame) -> Finding[Value] | None:
        """From a fixed number of samples, however large the frame is."""

    @abstractmethod
    def contradicts(self, frame: Frame, held: Value) -> bool:
        """Whether the frame shows that it is not so. This is asked of every frame, so it is quick.

        A frame that shows nothing either way, such as a black one, contradicts nothing.
        """

    def supersedes(self, found: Value, held: Value) -> bool:
        """Whether a later frame has shown more of it than the one that it is held from."""
        return False

    @abstractmethod
    def apply(self, metadata: Metadata, value: Value) -> Metadata:
        """The metadata of a sensor that has it."""

    def settle(self, metadata: Metadata) -> Metadata:
        """What holds once the samples have had their say, or were not asked."""
        return metadata


def with_defects(metadata: Metadata, found: NDArray[np.bool_]) -> Metadata:
    """`black_level` repairs them along with the listed bad pixels."""
    return replace(
        metadata, defects=found if metadata.defects is None else found | metadata.defects
    )
