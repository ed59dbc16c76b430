"""What a stage's graph gives back."""

from dataclasses import dataclass

from isp_sdk.core.metadata import Metadata
from isp_sdk.graph.tensor import Operand, Tensor, Value


@dataclass(frozen=True)
class GraphStep:
    """A stage as nodes. `halo` and `alignment` count where they exceed those of its `Step`.

    >>> from isp_sdk.graph.tensor import Graph
    >>> GraphStep(Graph().input("pixels", (1, 3, 8, 8)).mean(1)).samples.shape
    (1, 1, 8, 8)
    """

    samples: Tensor
    metadata: Metadata | None = None
    """After the stage. By default, its `Step`'s."""
    halo: int = 0
    alignment: int = 1
    whole_frame: bool = False
    """Whether the graph can't be cut into tiles."""
    refills_holes: bool = False
    """Whether it sees to event sites itself, so that inpainting just before it is left out."""
    gains: Value | None = None
    """`source.gains` after the stage, if it changes them."""
    note: str = ""
    """For the user, where the graph does something other than the stage does."""
    headroom: Operand | None = None
    """`source.headroom` after the stage, if it changes that."""
