"""Classifiers: open-set against a gallery, or an ONNX model of fixed classes."""
