"""What a stage is given when it is asked for its ONNX nodes."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NoReturn, TypeVar, cast

from isp_sdk.core.errors import ConfigError
from isp_sdk.core.frame import Domain
from isp_sdk.core.framing import Shape
from isp_sdk.core.metadata import Metadata
from isp_sdk.graph.step import GraphStep as GraphStep
from isp_sdk.graph.tensor import Graph, Operand, Tensor, Value
from isp_sdk.pipeline.step import Source, Step

_Values = TypeVar("_Values")


class NeedsFrameError(ConfigError):
    """A stage looked at the samples, and an export has none."""


@dataclass(frozen=True)
class GraphSource:
    """A stage's input: known from a sensor profile alone in an export, or from a frame in a run.

    >>> import numpy as np
    >>> pixels = Graph().input("pixels", (1, 3, 8, 6))
    >>> source = GraphSource(pixels, Domain.DISPLAY, Metadata(), (8, 6), np.zeros(2), np.ones(3))
    >>> source.values(lambda frameless: max(frameless.shape))
    8
    """

    samples: Tensor
    """float32, 1 × channels × H × W: the frame, or a tile that starts where the pattern does."""
    domain: Domain
    metadata: Metadata
    """As it is with every control at its default."""
    shape: Shape
    """Of the whole input, of which `samples` may be a tile."""
    origin: Value
    """The tile's top and left, in the captured frame's pixels."""
    gains: Value
    """The red, green and blue white balance that the samples have had, as the controls set it."""
    may_branch: bool = True
    """False where the graph is for an accelerator that runs no If."""
    step: Step | None = None
    """What the stage's `prepare` gave; None if that needs a frame, and there is none."""
    headroom: Operand = 0.0
    """Stops by which the controls move `metadata.scale` down, and its `baseline_exposure` up."""

    @property
    def graph(self) -> Graph:
        """Collects the nodes, the constants and the inputs."""
        return self.samples.graph

    def values(self, work_out: Callable[[Source], _Values]) -> _Values:
        """The step's `values`. Where there are none, what `work_out` makes of no frame."""
        values = self.step and self.step.values
        return work_out(self.frameless()) if values is None else cast(_Values, values)

    def frameless(self) -> Source:
        """For the stage's own `prepare`. Whatever would show it samples raises an error."""
        return Source(
            domain=self.domain,
            metadata=self.metadata,
            shape=self.shape,
            read=_no_frame,
            overview=_no_frame,
            measured=_no_frame,
            probe=_no_frame,
            statistics=_no_frame,
        )


def _no_frame(*_: object) -> NoReturn:
    raise NeedsFrameError("it needs the whole frame first")
