"""One binary network, rebuilt for ONNX Runtime, LiteRT, torch and Larq Compute Engine."""
