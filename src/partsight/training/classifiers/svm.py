"""The papers' SVMs, fitted by scikit-learn and stored as a module so that they export like the networks."""

import numpy as np
import torch
from sklearn.decomposition import PCA
from sklearn.svm import SVC
from torch import Tensor, nn
from torch.nn import functional as F

from partsight.errors import PartsightError
from partsight.training.classifiers.config import TrainingConfig

MAX_SAMPLES = 20_000  # the kernel matrix is quadratic in the number of samples
_DEGREES = {"linear": 1, "quadratic": 2, "cubic": 3}
_PENALTIES = (1, 10, 100)
_DEFAULT_PENALTY = 10
_LOGIT_SCALES = 2 ** np.arange(-1, 4, 0.25)


def _create_frozen_parameter(values: np.ndarray | np.floating | Tensor | float) -> nn.Parameter:
    return nn.Parameter(torch.as_tensor(values, dtype=torch.float32), requires_grad=False)


class SupportVectorMachine(nn.Module):
    """A one-vs-rest SVM, with standardization and optional PCA."""

    def __init__(self, config: TrainingConfig, inputs: np.ndarray) -> None:
        super().__init__()
        self._kernel, self.logit_scale = config.kernel, 3.0
        flat = inputs.reshape(len(inputs), -1).astype(np.float32)
        # Pixels have a common unit. Handcrafted features do not, and are standardized individually.
        std = flat.std(axis=0 if inputs.ndim == 2 else None) + 1e-6
        self.mean, self.scale = _create_frozen_parameter(flat.mean(axis=0)), _create_frozen_parameter(1 / std)
        self.axes: Tensor | None = None
        if components := min(config.components, *flat.shape):
            self.axes = _create_frozen_parameter(
                PCA(components, random_state=config.seed).fit(flat / std).components_.T
            )
        self.scale.data /= self.project_inputs(torch.from_numpy(flat)).square().sum(dim=1).mean().sqrt() + 1e-6
        self.supports, self.weights, self.biases = (_create_frozen_parameter(0) for _ in range(3))

    def project_inputs(self, inputs: Tensor) -> Tensor:
        """Standardize and project `inputs` to vectors with a root-mean-square norm of 1 on the training set."""
        centered = (inputs.flatten(1) - self.mean) * self.scale
        return centered if self.axes is None else centered @ self.axes

    def compute_kernel(self, points: Tensor, supports: Tensor) -> Tensor:
        products = points @ supports.T
        if self._kernel == "gaussian":
            return torch.exp(2 * products - points.square().sum(dim=1, keepdim=True) - supports.square().sum(dim=1))
        return products if self._kernel == "linear" else (products + 1) ** _DEGREES[self._kernel]

    def forward(self, inputs: Tensor) -> Tensor:
        return (
            self.compute_kernel(self.project_inputs(inputs), self.supports) @ self.weights + self.biases
        ) * self.logit_scale

    def fit(self, inputs: Tensor, labels: np.ndarray, class_count: int, penalty: float) -> None:
        points = self.project_inputs(inputs)
        gram = self.compute_kernel(points, points).double().numpy()
        weights, biases = np.zeros((len(points), class_count)), np.full(class_count, -1.0)
        for label in np.unique(labels):
            binary_svm = SVC(C=penalty, kernel="precomputed").fit(gram, labels == label)
            weights[binary_svm.support_, label], biases[label] = binary_svm.dual_coef_[0], binary_svm.intercept_[0]
        is_support_vector = weights.any(axis=1)
        self.supports, self.weights, self.biases = (
            _create_frozen_parameter(points.numpy()[is_support_vector]),
            _create_frozen_parameter(weights[is_support_vector]),
            _create_frozen_parameter(biases),
        )


def fit_svm(
    config: TrainingConfig,
    class_count: int,
    train: tuple[np.ndarray, np.ndarray],
    validation: tuple[np.ndarray, np.ndarray],
) -> SupportVectorMachine:
    """`train` and `validation` are (inputs, labels). A non-empty `validation` selects C and the logit scale."""
    train_inputs, train_labels = torch.from_numpy(train[0]).float(), train[1]
    if len(train_labels) > MAX_SAMPLES:
        raise PartsightError(f"an SVM takes at most {MAX_SAMPLES:,} training images; choose a neural network")
    svm = SupportVectorMachine(config, train[0])
    validation_inputs, validation_labels = torch.from_numpy(validation[0]).float(), torch.from_numpy(validation[1])
    if not len(validation_labels):
        svm.fit(train_inputs, train_labels, class_count, _DEFAULT_PENALTY)
        return svm

    def count_correct(penalty: float) -> int:
        svm.fit(train_inputs, train_labels, class_count, penalty)
        return int((svm(validation_inputs).argmax(dim=1) == validation_labels).sum())

    svm.fit(train_inputs, train_labels, class_count, max(_PENALTIES, key=count_correct))
    margins = svm(validation_inputs) / svm.logit_scale
    losses = [float(F.cross_entropy(margins * scale, validation_labels)) for scale in _LOGIT_SCALES]
    svm.logit_scale = float(_LOGIT_SCALES[np.argmin(losses)])
    return svm
