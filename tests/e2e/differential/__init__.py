"""Random ONNX graphs, with the answers of ONNX Runtime."""
