"""Stores tables of small integers as bit fields. A runtime unpacks them once, as it loads."""

import numpy as np

from isp_sdk.graph.tensor import Array, Graph, Tensor, indices

_WORD_BITS = 30  # of an int32
_FEWEST_VALUES = 2048  # below that, the nodes take more room than they save


def pack_constants(graph: Graph, constants: dict[str, Array]) -> None:
    """Those that become shorter are given by nodes at the graph's start."""
    later, graph.body.nodes = graph.body.nodes, []
    for name, values in constants.items():
        if values.dtype.kind == "i" and values.size >= _FEWEST_VALUES:
            _pack(graph, name, values)
    graph.body.nodes += later


def _pack(graph: Graph, name: str, values: Array) -> None:
    least = int(values.min())
    steps = values.ravel().astype(np.int64) - least
    unit = max(int(np.gcd.reduce(steps)), 1)  # 2 for signs
    bits = max(int(steps.max() // unit).bit_length(), 1)
    if (count := _WORD_BITS // bits) * values.itemsize <= 4:
        return
    worths = 2 ** (bits * np.arange(count))
    words = np.pad(steps // unit, (0, -len(steps) % count)).reshape(-1, count) @ worths[:, None]
    fields = graph.constant(words, np.int32)
    for operator, operand in (("Div", worths), ("Mod", 2**bits), ("Mul", unit), ("Add", least)):
        inputs = fields, graph.constant(operand, np.int32)
        fields = graph.node(operator, inputs, (len(words), count), np.int32)
    unpacked = fields.reshape(-1)[: values.size].astype(values.dtype)
    whole = Tensor(graph, name, values.shape, values.dtype)
    graph.add("Reshape", [unpacked, indices(*values.shape)], [whole])
