"""Fits the decision to name or reject, on few-shot episodes of rendered parts and real cut-outs."""
