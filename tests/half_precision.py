"""Simulates an accelerator that computes in float16."""

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper


def in_float16(model):
    """A copy in which every float input, constant and result is rounded to float16.

    Sums inside one node stay in float32, as they do on most such hardware.
    """
    rounded = onnx.shape_inference.infer_shapes(model)
    _round(rounded.graph, [value.name for value in _floats(model.graph.input)])
    return rounded


def _floats(values):
    return [value for value in values if value.type.tensor_type.elem_type == TensorProto.FLOAT]


def _round(graph, inputs=()):
    for tensor in graph.initializer:
        if tensor.data_type == TensorProto.FLOAT:
            with np.errstate(over="ignore"):
                values = numpy_helper.to_array(tensor).astype(np.float16).astype(np.float32)
            tensor.CopyFrom(numpy_helper.from_array(values, tensor.name))
    floats = {value.name for value in _floats([*graph.value_info, *graph.output])}
    nodes = [cast for name in inputs for cast in _there_and_back(name, f"{name}.rounded")]
    for node in graph.node:
        for attribute in node.attribute:
            if attribute.HasField("g"):
                _round(attribute.g)
        node.input[:] = [f"{name}.rounded" if name in inputs else name for name in node.input]
        results = [name for name in node.output if name in floats]
        node.output[:] = [f"{name}.exact" if name in floats else name for name in node.output]
        nodes.append(node)
        nodes += [cast for name in results for cast in _there_and_back(f"{name}.exact", name)]
    copied = helper.make_graph(nodes, graph.name, [], []).node
    del graph.node[:]
    graph.node.extend(copied)


def _there_and_back(source, target):
    return [
        helper.make_node("Cast", [source], [f"{target}.half"], to=TensorProto.FLOAT16),
        helper.make_node("Cast", [f"{target}.half"], [target], to=TensorProto.FLOAT),
    ]
