"""Works on tokens as the rows of one matrix, where ONNX Runtime fuses a product with its sum.

On three axes it does not, and fuses a sum with a layer norm instead, into a slow kernel.
"""

import math
from collections.abc import Mapping

from isp_sdk.graph.products import INTEGER_PRODUCT
from isp_sdk.graph.strips import BROADCASTING
from isp_sdk.graph.tensor import Body, Graph, Node, Tensor, indices


def flatten(graph: Graph, body: Body, known: Mapping[str, Tensor]) -> None:
    """In place. Each tensor keeps its name and shape, for whichever node still reads it."""
    nodes, outer = body.nodes, graph.body
    tensors = {**known, **body.tensors}
    body.nodes, graph.body = [], body
    matrices: dict[str, Tensor] = {}

    def as_matrix(tensor: Tensor) -> Tensor:
        if len(tensor.shape) < 3:
            return tensor
        if tensor.name not in matrices:
            matrices[tensor.name] = tensor.reshape(-1, tensor.shape[2])
        return matrices[tensor.name]

    for node in nodes:
        for inner in node.bodies:
            flatten(graph, inner, tensors)
        inputs, result = [tensors[name] for name in node.inputs if name], node.outputs[0]
        if not _is_by_token(node, inputs):
            body.nodes.append(node)
            continue
        shape = math.prod(result.shape[:2]), result.shape[2]
        matrices[result.name] = matrix = graph.fresh(node.operator, shape, result.dtype)
        graph.add(node.operator, list(map(as_matrix, inputs)), [matrix], **node.attributes)
        graph.add("Reshape", [matrix, indices(*result.shape)], [result])
    graph.body = outer


def _is_by_token(node: Node, inputs: list[Tensor]) -> bool:
    """Whether each input has a row for each of the result's tokens, or is the same for all."""
    shape = node.outputs[0].shape
    if len(shape) != 3:
        return False
    if node.operator in ("MatMul", INTEGER_PRODUCT):
        return len(inputs[1].shape) == 2
    return node.operator in BROADCASTING and all(
        (len(each.shape) == 3 and each.shape[:2] == shape[:2]) or math.prod(each.shape[:-1]) == 1
        for each in inputs
    )
