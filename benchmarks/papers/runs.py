"""Shared by the papers' benchmarks: cached training runs, timing and Markdown tables."""

import argparse
import json
import os
import statistics
import time
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from partsight.classification.onnx_classifier import OnnxClassifier


class TrainingRun(NamedTuple):
    crops: Path
    network: str
    settings: dict[str, Any]

    def get_directory(self, work_directory: Path) -> Path:
        setting_labels = [f"{key}={getattr(value, 'stem', value)}" for key, value in sorted(self.settings.items())]
        dataset_name = self.crops.parent.name if self.crops.suffix else self.crops.name
        return work_directory / "models" / "".join("_".join([dataset_name, self.network, *setting_labels]).split())


def create_run(crops: Path, network: str, **settings: Any) -> TrainingRun:
    return TrainingRun(crops, network, settings)


def _train_run(run: TrainingRun, out: Path) -> None:
    import torch

    from partsight.training.classifiers import train

    torch.set_num_threads(1)
    train(run.crops, out, run.network, **run.settings)


class Benchmark:
    def __init__(self, description: str | None) -> None:
        parser = argparse.ArgumentParser(description=description)
        parser.add_argument("data", type=Path, help="the directory that contains benchmark/, crops/ and pool/")
        parser.add_argument("work", type=Path, help="caches the models, so that an interrupted run resumes")
        parser.add_argument(
            "--jobs", type=int, default=os.cpu_count(), help="parallel training runs, each on one thread"
        )
        arguments = parser.parse_args()
        self.data_directory, self.work_directory, self._jobs = arguments.data, arguments.work, arguments.jobs

    def train_runs(self, runs: Iterable[TrainingRun]) -> None:
        runs_by_directory = {run.get_directory(self.work_directory): run for run in runs}
        pending = {
            directory: run for directory, run in runs_by_directory.items() if not (directory / "report.json").exists()
        }
        with ProcessPoolExecutor(self._jobs, get_context("spawn")) as pool:
            list(pool.map(_train_run, pending.values(), pending))
        minutes = sum(self.read_report(run)["seconds"] for run in runs_by_directory.values()) / 60
        print(f"{len(runs_by_directory)} training runs, {minutes:.0f} minutes of one thread in total\n")

    def read_report(self, run: TrainingRun) -> dict[str, Any]:
        return json.loads((run.get_directory(self.work_directory) / "report.json").read_text(encoding="utf-8"))

    def load_model(self, run: TrainingRun) -> OnnxClassifier:
        return OnnxClassifier(run.get_directory(self.work_directory), threads=1)

    def format_accuracy(self, runs: Sequence[TrainingRun]) -> str:
        return format_percent([self.read_report(run)["test_accuracy"] for run in runs])

    def format_parameter_count(self, run: TrainingRun) -> str:
        return f"{self.read_report(run)['parameters']:,}"

    def measure_latency(self, run: TrainingRun, crop: np.ndarray) -> str:
        """Return the milliseconds from an RGB crop to its class, on one thread."""
        model = self.load_model(run)
        return f"{measure_milliseconds(lambda: model.classify_crop(crop), 200):.2f}"


def format_percent(fractions: Sequence[float]) -> str:
    """Format the mean of `fractions` in percent, with their range if there are several."""
    value_range = f" ({100 * min(fractions):.1f} to {100 * max(fractions):.1f})" * (len(fractions) > 1)
    return f"{100 * statistics.mean(fractions):.1f}{value_range}"


def measure_milliseconds(function: Callable[[], object], repeats: int) -> float:
    """Return the median of `repeats` calls, after one warm-up call."""
    times = []
    for _ in range(repeats + 1):
        start = time.perf_counter()
        function()
        times.append(1000 * (time.perf_counter() - start))
    return statistics.median(times[1:])


def print_table(dataset_name: str, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    print(f"{dataset_name}\n\n| {' | '.join(header)} |\n|{'---|' * len(header)}")
    for row in rows:
        print(f"| {' | '.join(map(str, row))} |", flush=True)
    print()
