"""The network and its hyperparameters. Defaults follow each paper, except as docs/reproductions.md lists."""

from typing import Annotated, Any, Literal, Self

from pydantic import Field, ValidationError, model_validator

from partsight.classification.preprocessing import MAX_INPUT_SIDE, Preprocessor
from partsight.errors import PartsightError
from partsight.io.validation import StrictModel, format_validation_error

Percentage = Annotated[float, Field(ge=0, le=100)]
AugmentationMode = Literal["auto", "none", "shift", "upright", "any"]

SVM_NETWORKS = ("kit-svm", "pca-svm")
CONTOUR_NETWORKS = ("contour-cnn", "contour-lenet")

_NEURAL_DEFAULTS = {"epochs": 30, "batch": 32, "optimiser": "adamw", "rate": 1e-3, "patience": 0, "augment": "auto"}
_NEURAL_DEFAULTS |= {"drop_factor": 0.1, "drop_period": 0}
_CONTOUR_DEFAULTS = _NEURAL_DEFAULTS | {"epochs": 150, "batch": 64, "rate": 6e-3, "split": (60, 20, 20)}
_TIMM_DEFAULTS = _NEURAL_DEFAULTS | {"size": 128, "pretrained": True}
_DEFAULTS_BY_NETWORK: dict[str, dict[str, Any]] = {
    "auto": _NEURAL_DEFAULTS | {"size": 96, "pretrained": True, "epochs": 20},
    "kit-cnn": _NEURAL_DEFAULTS | {"size": 150, "epochs": 50, "batch": 16, "rate": 3e-3},
    "kit-svm": {"features": "pixels", "kernel": "gaussian", "components": 0},
    "shallow": _NEURAL_DEFAULTS | {"hidden": 80, "epochs": 25, "optimiser": "lbfgs", "patience": 6},
    "pca-svm": {"kernel": "cubic", "components": 20},
    "tiny-cnn": _NEURAL_DEFAULTS | {"filters": 1, "epochs": 7, "optimiser": "sgd", "rate": 0.02, "augment": "none"},
    "aksharanet": _NEURAL_DEFAULTS
    | {"size": 64, "width": 1.0, "depth": 3, "epochs": 50, "batch": 35, "optimiser": "sgd", "rate": 0.01}
    | {"augment": "shift", "split": (75, 15, 10)},
    "contour-cnn": _CONTOUR_DEFAULTS,
    "contour-lenet": _CONTOUR_DEFAULTS,
}
NETWORKS = tuple(_DEFAULTS_BY_NETWORK)
_COMMON_SETTINGS = {"network", "split", "folds", "seed"}


class TrainingConfig(StrictModel):
    """The field names are public: they are flags, keywords of `train` and keys of `report.json`.

    A setting that does not apply to the network keeps the default below, and is rejected if given.
    """

    network: str = "auto"
    size: Annotated[int, Field(ge=16, le=MAX_INPUT_SIDE)] = 30
    pretrained: bool = False
    width: Annotated[float, Field(ge=0.1, le=8)] = 1
    depth: Annotated[int, Field(ge=1, le=12)] = 3
    filters: Literal[1, 2, 3] = 1
    hidden: Annotated[int, Field(ge=1, le=10_000)] = 80
    features: Literal["pixels", "aspect-hue", "color", "censure"] = "pixels"
    kernel: Literal["linear", "quadratic", "cubic", "gaussian"] = "cubic"
    components: Annotated[int, Field(ge=0)] = 0
    epochs: Annotated[int, Field(ge=1, le=100_000)] = 1
    batch: Annotated[int, Field(ge=2, le=100_000)] = 32
    optimiser: Literal["sgd", "adamw", "lbfgs"] = "adamw"
    rate: Annotated[float, Field(gt=0, le=10)] = 1
    drop_factor: Annotated[float, Field(gt=0, le=1)] = 1
    drop_period: Annotated[int, Field(ge=0)] = 0
    patience: Annotated[int, Field(ge=0)] = 0
    augment: AugmentationMode = "none"
    split: tuple[Percentage, Percentage, Percentage] = (70, 15, 15)
    folds: Annotated[int, Field(ge=0, le=100)] = 0
    seed: Annotated[int, Field(ge=0, lt=2**31)] = 0

    @model_validator(mode="after")
    def _validate_combination(self) -> Self:
        if abs(sum(self.split) - 100) > 0.5 or not self.split[0]:
            raise ValueError("the three percentages of split must add up to 100, and the first must not be 0")
        if self.optimiser == "lbfgs" and self.network != "shallow":
            raise ValueError(
                "lbfgs is a full-batch optimizer, which only the network shallow supports; choose sgd or adamw"
            )
        if self.folds == 1:
            raise ValueError("cross-validation needs 2 or more folds, not 1")
        if self.network == "kit-cnn" and self.size < 90:
            raise ValueError("kit-cnn needs a size of 90 or more; its paper uses 150, 200 and 300")
        return self

    @classmethod
    def for_network(cls, network: str = "auto", **settings: Any) -> Self:
        """Apply `settings` to the defaults of `network`, ignoring None. A name outside `NETWORKS` is a timm model."""
        network = network.strip().lower()
        defaults = _DEFAULTS_BY_NETWORK.get(network, _TIMM_DEFAULTS)
        overrides = {key: value for key, value in settings.items() if value is not None}
        if unsupported := overrides.keys() - defaults.keys() - _COMMON_SETTINGS:
            supported = ", ".join(key.replace("_", "-") for key in defaults)
            raise PartsightError(f"{network} has no setting {min(unsupported).replace('_', '-')}; it has {supported}")
        try:
            return cls(network=network, **defaults | overrides)
        except ValidationError as error:
            raise PartsightError(format_validation_error(error)) from error

    @property
    def preprocessor(self) -> Preprocessor:
        if self.network in CONTOUR_NETWORKS:
            return Preprocessor("contour")
        if self.network == "kit-svm":
            return Preprocessor("grey", 150) if self.features == "pixels" else Preprocessor(self.features)
        if self.network in ("shallow", "pca-svm", "tiny-cnn"):
            return Preprocessor("grey", self.size)
        return Preprocessor("stretched" if self.network in NETWORKS[1:] else "padded", self.size)
