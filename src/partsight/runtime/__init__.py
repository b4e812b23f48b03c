"""ONNX Runtime sessions and the BLAS thread limit."""
