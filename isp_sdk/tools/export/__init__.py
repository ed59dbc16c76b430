"""A pipeline and a sensor profile as one ONNX graph."""
