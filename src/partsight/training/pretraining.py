"""Trains both networks side by side, each in its own process with its own rendering workers."""

import logging
import multiprocessing
import os
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import torch
from torch import Tensor

from partsight.training.checkpoints import iterate_with_checkpoints, load_checkpoint, read_progress
from partsight.training.device import DEVICE
from partsight.training.embedder.crops import CropRenderer
from partsight.training.embedder.network import EmbedderNet
from partsight.training.embedder.trainer import Student, Teacher, sample_student_losses
from partsight.training.loop import create_linear_schedule, train_network
from partsight.training.network import TrainableNet
from partsight.training.pool import Pool
from partsight.training.replay import Renderer, ReplayBuffer
from partsight.training.restoring import prepare_for_training, restore_embedder, restore_segmenter
from partsight.training.segmenter.network import SegmenterNet
from partsight.training.segmenter.scenes import SceneRenderer
from partsight.training.segmenter.trainer import sample_losses

logger = logging.getLogger(__name__)

type RendererType = Callable[[Pool, int], Renderer]

NETWORK_NAMES = ("segmenter", "embedder")
_HAS_GPU = DEVICE.type == "cuda"
_SCENE_BATCH, _GROUP_BATCH = (96, 144) if _HAS_GPU else (8, 20)
_PEAK_RATES = {"segmenter": 2.5e-3, "embedder": 1.2e-3} if _HAS_GPU else {"segmenter": 1.5e-3, "embedder": 6e-4}
_MIN_BUFFER_ROWS = 700 if _HAS_GPU else 0
_WEIGHT_DECAY = 0.05
_FROM_SHIPPED_RATE = 4e-4


@dataclass(frozen=True)
class TrainingRun:
    pool_directory: Path
    work_directory: Path
    from_shipped: bool = False
    """Whether training continues from the shipped, folded checkpoints, or starts from the ImageNet backbone."""

    @property
    def label_directory(self) -> Path:
        return self.work_directory / "labels"

    @property
    def checkpoint_directory(self) -> Path:
        return self.work_directory / ("checkpoints-from-shipped" if self.from_shipped else "checkpoints")

    def get_checkpoint_path(self, network_name: str) -> Path:
        return self.checkpoint_directory / f"{network_name}.safetensors"

    def load_pool(self) -> Pool:
        return Pool.load(self.pool_directory, self.label_directory)

    def create_segmenter(self) -> SegmenterNet:
        return prepare_for_training(restore_segmenter()) if self.from_shipped else SegmenterNet(pretrained=True)

    def create_student(self) -> Student:
        return Student(prepare_for_training(restore_embedder()) if self.from_shipped else EmbedderNet(pretrained=True))


def configure_logging() -> None:
    logging.basicConfig(format="%(asctime)s %(message)s")
    logging.getLogger("partsight.training").setLevel(logging.INFO)


def _create_renderer(renderer_type: RendererType, run: TrainingRun, seed: int) -> Renderer:
    return renderer_type(run.load_pool(), seed)


def _train_on_renders(
    run: TrainingRun,
    network_name: str,
    network: TrainableNet,
    renderer_type: RendererType,
    compute_losses: Callable[[ReplayBuffer], dict[str, Tensor]],
    seconds: float,
) -> None:
    torch.backends.cudnn.benchmark = True
    torch.set_float32_matmul_precision("high" if _HAS_GPU else "highest")
    torch.set_num_threads(1 if _HAS_GPU else max(torch.get_num_threads() // 2, 1))
    checkpoint_path = run.get_checkpoint_path(network_name)
    if progress := read_progress(checkpoint_path):
        load_checkpoint(network, checkpoint_path)
    schedule = create_linear_schedule(_FROM_SHIPPED_RATE if run.from_shipped else _PEAK_RATES[network_name])
    weight_decay = 0 if run.from_shipped else _WEIGHT_DECAY
    first_seed, worker_count = int(progress * 1e6), max((os.cpu_count() or 1) // 2 - 1, 1)
    seeds = range(first_seed, first_seed + worker_count)
    max_bytes = 0.27 * torch.cuda.mem_get_info()[1] if _HAS_GPU else 3e9
    with ReplayBuffer(partial(_create_renderer, renderer_type, run), seeds, max_bytes, _MIN_BUFFER_ROWS) as buffer:
        fractions = iterate_with_checkpoints(network, checkpoint_path, seconds)
        step_count = train_network(network, lambda _: compute_losses(buffer), fractions, schedule, weight_decay)
        logger.info("%s: %d steps on %d rendered samples", network_name, step_count, buffer.rendered_count)


def _train_segmenter(run: TrainingRun, seconds: float) -> None:
    network = run.create_segmenter()
    compute_losses = partial(sample_losses, network, batch_size=_SCENE_BATCH)
    _train_on_renders(run, "segmenter", network, SceneRenderer, compute_losses, seconds)


def _train_embedder(run: TrainingRun, seconds: float) -> None:
    student = run.create_student()
    compute_losses = partial(sample_student_losses, student, Teacher(), group_count=_GROUP_BATCH)
    _train_on_renders(run, "embedder", student, CropRenderer, compute_losses, seconds)


def train_networks(run: TrainingRun, network_names: Sequence[str], seconds: float) -> None:
    """Trains each of `network_names` until it has had `seconds`, counting the time in its checkpoint."""
    trainers = {"segmenter": _train_segmenter, "embedder": _train_embedder}
    unfinished_names = [name for name in network_names if read_progress(run.get_checkpoint_path(name)) < 1]
    with ProcessPoolExecutor(len(trainers), multiprocessing.get_context("spawn"), configure_logging) as executor:
        for job in [executor.submit(trainers[name], run, seconds) for name in unfinished_names]:
            job.result()
