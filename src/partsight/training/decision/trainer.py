"""Fits `DecisionModel` by maximum likelihood, so that its probabilities are calibrated on the episodes."""

import json
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from partsight.classification.appearance import FEATURE_NAMES
from partsight.training.decision.episodes import Episode

_HIDDEN_UNITS = 12
_WEIGHT_PENALTY = 3e-4
_ITERATIONS = 200


def fit_decision(episodes: Sequence[Episode], path: Path) -> float:
    """Writes the model to `path`, and returns its mean negative log likelihood."""
    torch.manual_seed(0)
    features, targets = (torch.from_numpy(np.concatenate(field)) for field in zip(*episodes, strict=True))
    is_padding = features[..., 0].isnan()
    mean, deviation = features[~is_padding].mean(dim=0), features[~is_padding].std(dim=0) + 1e-6
    inputs = ((features - mean) / deviation).nan_to_num()
    hidden, output = nn.Linear(len(FEATURE_NAMES), _HIDDEN_UNITS), nn.Linear(_HIDDEN_UNITS, 1, bias=False)
    linear = nn.Linear(len(FEATURE_NAMES), 1)
    parameters = nn.ModuleList([hidden, output, linear]).parameters()
    optimizer = torch.optim.LBFGS(parameters, max_iter=_ITERATIONS, line_search_fn="strong_wolfe")

    def compute_likelihood_loss() -> Tensor:
        logits = (output(hidden(inputs).tanh()) + linear(inputs))[..., 0].masked_fill(is_padding, -1e4)
        return F.cross_entropy(F.pad(logits, (0, 1)), targets)

    def compute_gradients() -> Tensor:
        optimizer.zero_grad()
        loss = compute_likelihood_loss() + _WEIGHT_PENALTY * sum(one.weight.square().sum() for one in (hidden, output))
        loss.backward()
        return loss

    optimizer.step(compute_gradients)
    with torch.no_grad():  # the standardization folds into the first layers
        tensors = {
            "hidden_weights": (hidden.weight / deviation).T,
            "hidden_bias": hidden(-mean / deviation),
            "output_weights": output.weight[0],
            "linear_weights": linear.weight[0] / deviation,
            "bias": linear(-mean / deviation)[0],
        }
        stored = {name: tensor.double().round(decimals=4).tolist() for name, tensor in tensors.items()}
        path.write_text(json.dumps({"features": FEATURE_NAMES, **stored}) + "\n", encoding="utf-8")
        return float(compute_likelihood_loss())
