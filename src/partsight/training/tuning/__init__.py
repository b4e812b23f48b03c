"""Fine-tunes the shipped networks on one catalog."""

from partsight.training.tuning.config import TuningConfig
from partsight.training.tuning.tuner import TuningResult, tune_catalog

__all__ = ["TuningConfig", "TuningResult", "tune_catalog"]
