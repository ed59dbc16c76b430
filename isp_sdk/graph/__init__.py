"""Builds ONNX graphs of static shapes: tensors, operators, and BMTNet from its weights."""
