"""Values that a graph measures in each frame, and that must not jump from one to the next."""

from collections.abc import Callable

from isp_sdk.graph.operators import blend, concatenate
from isp_sdk.graph.tensor import Tensor


def following(wanted: Tensor, name: str, ease: Callable[[Tensor, Tensor], Tensor]) -> Tensor:
    """`ease(wanted, last)` of a row of values, after the first frame, where a graph remembers."""
    graph = wanted.graph
    if not graph.remembers:
        return wanted
    while name in graph.inputs:  # a pipeline may hold a stage twice
        name += "_"
    last = graph.carried(name, (1 + wanted.shape[0],))
    now = blend(wanted, ease(wanted, last[1:]), last[:1])
    graph.carry(name, concatenate([graph.constant([1]), now], 0))
    return now
