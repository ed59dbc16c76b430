"""A network's matrix products, on the last axis.

On a CPU, a product of integers is one node of our own until the graph is written. Then it is
spelled out in the standard operators that ONNX Runtime fuses into one kernel again.
"""

import numpy as np

from isp_sdk.graph.tensor import Array, Body, Graph, Tensor, Value

INTEGER_PRODUCT = "IntegerProduct"
_LARGEST_INT8 = 63  # of a weight. Without VNNI, x86 sums two products in 16 bits, and saturates
_LARGEST_STORED = 511  # 10 bits


def dense(features: Tensor, matrix: Value, added: Value | None = None) -> Tensor:
    """Through a matrix of (outputs, inputs). `added` is a bias, or has the result's shape."""
    product = features @ matrix.transpose(1, 0)
    return product if added is None else product + added


def coarse_dense(features: Tensor, matrix: Value, added: Value | None = None) -> Tensor:
    """`dense`, for a layer whose weights a CPU's graph rounds: to 10 bits, or for int8 products."""
    graph = features.graph
    if not graph.for_cpu or isinstance(matrix, Tensor):
        return dense(features, matrix, added)
    scale = np.abs(matrix).max(axis=1).clip(1e-12)
    scale /= _LARGEST_INT8 if graph.int8 else _LARGEST_STORED
    codes = np.rint(matrix / scale[:, None])
    if not graph.int8:
        # In two steps, as the scale alone is too small for float16.
        shares = graph.constant(codes.T, np.int32).astype(np.float32) * 2.0**-9
        product: Tensor = features @ (shares * (scale * 2**9))
        return product if added is None else product + added
    bias = added if isinstance(added, np.ndarray) else np.zeros(len(matrix))
    product = in_integers(features, codes, scale, bias)
    return product + added if isinstance(added, Tensor) else product


def in_integers(values: Tensor, matrix: Array, scale: Array, bias: Array) -> Tensor:
    """Through int8 of (outputs, inputs), and then each output's scale and bias.

    Floats are first rounded to 8 bits, on a scale that fits the strip at hand.
    """
    graph, shape = values.graph, (*values.shape[:-1], len(matrix))
    inputs: list[Value] = [values, graph.constant(matrix.T, np.int8), scale, bias]
    return graph.node(INTEGER_PRODUCT, inputs, shape, operand=values.dtype)


def spell_out_products(graph: Graph) -> None:
    main = graph.body
    nodes, main.nodes = main.nodes, []
    # The fusion needs the operand's scale to be a variable, so this 1 is made from an input.
    one = next(iter(graph.inputs.values())).reshape(-1)[:1].astype(np.float32).clip(1, 1)
    main.nodes += nodes
    _spell_out(graph, main, one)
    graph.body = main


def _spell_out(graph: Graph, body: Body, one: Tensor) -> None:
    nodes, body.nodes = body.nodes, []
    for node in nodes:
        for inner in node.bodies:
            _spell_out(graph, inner, one)
        graph.body = body
        if node.operator != INTEGER_PRODUCT:
            body.nodes.append(node)
            continue
        (result,), unit, zero = node.outputs, one, []
        codes, matrix, scale, bias = (
            Tensor(graph, name, result.shape[-1:], result.dtype) for name in node.inputs
        )
        if node.attributes["operand"] != np.uint8:
            values, codes = codes, graph.fresh("codes", (*result.shape[:-1], -1), np.uint8)
            unit, zero = graph.fresh("unit", ()), [graph.fresh("zero", (), np.uint8)]
            graph.add("DynamicQuantizeLinear", [values], [codes, unit, *zero])
        sums = graph.node("MatMulInteger", [codes, matrix, *zero], result.shape, np.int32)
        graph.add("Add", [sums.astype(np.float32) * (unit * scale), bias], [result])
