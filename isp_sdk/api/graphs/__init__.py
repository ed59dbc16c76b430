"""The built-in stages as ONNX nodes, for an exported camera and for CUDA."""
