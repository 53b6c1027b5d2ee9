"""Writers for ONNX, TFLite, Larq Compute Engine and C."""
