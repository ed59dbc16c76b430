"""Gives nodes the shapes on which ONNX Runtime's CPU kernels are quick.

Tokens become the rows of one matrix, where it fuses a product with its sum. On three axes it does
not, and fuses a sum with a layer norm instead, into a slow kernel. A last axis of 1 is dropped,
as it would step through that value by value.
"""

import math
from collections.abc import Callable, Mapping

from isp_sdk.graph.products import INTEGER_PRODUCT
from isp_sdk.graph.strips import BROADCASTING
from isp_sdk.graph.tensor import UNKNOWN, Body, Graph, Node, Shape, Tensor, indices


def flatten(graph: Graph, body: Body, known: Mapping[str, Tensor]) -> None:
    """In place. Each tensor keeps its name and shape, for whichever node still reads it."""
    nodes, outer = body.nodes, graph.body
    tensors = {**known, **body.tensors}
    body.nodes, graph.body = [], body
    computed: dict[str, Tensor] = {}
    reshaped: dict[tuple[str, Shape], Tensor] = {}

    def with_shape(tensor: Tensor, shape: Shape) -> Tensor:
        if (tensor.name, shape) not in reshaped:
            reshaped[tensor.name, shape] = computed.get(tensor.name, tensor).reshape(*shape)
        return reshaped[tensor.name, shape]

    for node in nodes:
        for inner in node.bodies:
            flatten(graph, inner, tensors)
        inputs, result = [tensors[name] for name in node.inputs if name], node.outputs[0]
        if not (form := _quick_form(node, inputs)):
            body.nodes.append(node)
            continue
        computed[result.name] = flat = graph.fresh(node.operator, form(result.shape), result.dtype)
        given = [with_shape(each, form(each.shape)) for each in inputs]
        graph.add(node.operator, given, [flat], **node.attributes)
        graph.add("Reshape", [flat, indices(*result.shape)], [result])
    graph.body = outer


def _quick_form(node: Node, inputs: list[Tensor]) -> Callable[[Shape], Shape] | None:
    """From the shape of an input or of the result to the one to use."""
    shape = node.outputs[0].shape
    if len(shape) < 3 or UNKNOWN in shape:
        return None
    if node.operator in BROADCASTING and shape[-1] == 1 and shape[0] > 1:
        return lambda each: each[:-1]
    if len(shape) == 3 and _is_by_token(node, inputs):
        return lambda each: (math.prod(each[:2]), each[2]) if len(each) == 3 else each
    return None


def _is_by_token(node: Node, inputs: list[Tensor]) -> bool:
    """Whether each input has a row for each of the result's tokens, or is the same for all."""
    if node.operator in ("MatMul", INTEGER_PRODUCT):
        return len(inputs[1].shape) == 2
    tokens = node.outputs[0].shape[:2]
    return node.operator in BROADCASTING and all(
        (len(each.shape) == 3 and each.shape[:2] == tokens) or math.prod(each.shape[:-1]) == 1
        for each in inputs
    )
