"""Reading, writing and running ONNX and TFLite graphs, for both families."""
