"""The learned decision to name or reject: a small perceptron from appearance features to log odds against "unknown".

`training.decision` fits it on few-shot episodes with untaught parts and changes of scene.
"""

import json
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Self

import numpy as np

from partsight.classification.appearance import FEATURE_NAMES
from partsight.runtime.network import WEIGHTS_DIRECTORY

DECISION_FILENAME = "decision.json"


@dataclass(frozen=True)
class DecisionModel:
    """One hidden layer beside a linear path, which keeps its output sensible outside the fitted range."""

    hidden_weights: np.ndarray  # (features, units)
    hidden_bias: np.ndarray
    output_weights: np.ndarray  # (units,)
    linear_weights: np.ndarray  # (features,)
    bias: np.ndarray

    @classmethod
    def load(cls, path: Path) -> Self:
        stored = json.loads(path.read_text(encoding="utf-8"))
        if tuple(stored["features"]) != FEATURE_NAMES:
            raise ValueError(f"{path} was fitted on other features than {FEATURE_NAMES}")
        keys = "hidden_weights", "hidden_bias", "output_weights", "linear_weights", "bias"
        return cls(*(np.array(stored[key], np.float32) for key in keys))

    def compute_logits(self, features: np.ndarray) -> np.ndarray:
        """From (..., len(FEATURE_NAMES)) to (...)."""
        hidden = np.tanh(features @ self.hidden_weights + self.hidden_bias)
        return np.asarray(hidden @ self.output_weights + features @ self.linear_weights + self.bias)


@cache
def load_pretrained_decision() -> DecisionModel:
    return DecisionModel.load(WEIGHTS_DIRECTORY / DECISION_FILENAME)
