"""What a stage is given when it is asked for its ONNX nodes, and what it gives back."""

from dataclasses import dataclass
from typing import NoReturn

from isp_sdk.core.errors import ConfigError
from isp_sdk.core.frame import Domain
from isp_sdk.core.framing import Shape
from isp_sdk.core.metadata import Metadata
from isp_sdk.graph.tensor import Graph, Tensor, Value
from isp_sdk.pipeline.step import Source

SMALLEST_SIDE = 16
"""Of a frame that a graph takes."""


class NeedsFrameError(ConfigError):
    """A stage looked at the samples, and an export has none."""


@dataclass(frozen=True)
class GraphSource:
    """A stage's input, known from a sensor profile alone."""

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

    @property
    def graph(self) -> Graph:
        return self.samples.graph

    def frameless(self) -> Source:
        """For the stage's own `prepare`. Its overview, probe and statistics raise an error."""
        return Source(self.domain, self.metadata, _no_frame, _no_frame, {}, "cpu", shape=self.shape)


@dataclass(frozen=True)
class GraphStep:
    """A stage as nodes. `halo` and `alignment` are as in a `Step`."""

    samples: Tensor
    metadata: Metadata | None = None
    """After the stage, if it changes any."""
    halo: int = 0
    alignment: int = 1
    whole_frame: bool = False
    """Whether the graph can't be cut into tiles."""
    gains: Value | None = None
    """`source.gains` after the stage, if it changes them."""
    note: str = ""
    """For the user, where the graph does something other than the stage does."""


def _no_frame() -> NoReturn:
    raise NeedsFrameError("it needs the whole frame first")
