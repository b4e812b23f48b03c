"""Turns finished checkpoints into the files of `partsight/weights/`."""

import logging
import math
from pathlib import Path

import numpy as np
import torch

from partsight.embedding.crops import CROP_HEIGHT, CROP_WIDTH
from partsight.embedding.embedder import Embedder
from partsight.io.outputs import write_atomically
from partsight.runtime.network import OnnxNetwork
from partsight.training.checkpoints import save_checkpoint
from partsight.training.decision.episodes import sample_episode
from partsight.training.decision.rigs import Rig, render_rig
from partsight.training.decision.trainer import fit_decision
from partsight.training.device import DEVICE
from partsight.training.embedder.crops import VIEW_COUNT, CropRenderer
from partsight.training.embedder.network import EmbedderNet
from partsight.training.embedder.trainer import augment_groups
from partsight.training.export import EMBEDDER_FILENAME, SEGMENTER_FILENAME, export_embedder, export_segmenter
from partsight.training.pool import Pool
from partsight.training.quantization import fuse_operators, quantize_network, quantize_segmenter
from partsight.training.replay import Renderer
from partsight.training.restoring import EMBEDDER_CHECKPOINT_FILENAME, SEGMENTER_CHECKPOINT_FILENAME, prepare_for_export
from partsight.training.segmenter.network import SegmenterNet
from partsight.training.segmenter.scenes import SceneRenderer

logger = logging.getLogger(__name__)

_CALIBRATION_SCENE_CHUNKS = 2
_CALIBRATION_BATCH_COUNT, _CALIBRATION_BATCH_SIZE = 50, 8
_HEAD_CHUNKS_PER_EFFORT, _MIN_HEAD_CHUNKS, _MAX_HEAD_CHUNKS = 400, 2, 80
_RIGS_PER_EFFORT, _MIN_RIGS, _EPISODES_PER_RIG = 160, 5, 25


def _render_pixels(renderer: Renderer, chunk_count: int) -> np.ndarray:
    return np.concatenate([renderer.render_chunk()[0] for _ in range(chunk_count)])


def write_segmenter(network: SegmenterNet, pool: Pool, output_directory: Path) -> None:
    """Writes the 8-bit ONNX file and the folded checkpoint."""
    prepare_for_export(network)
    with write_atomically(output_directory / SEGMENTER_FILENAME) as path:
        export_segmenter(network, path)
        quantize_segmenter(path, _render_pixels(SceneRenderer(pool, 0), _CALIBRATION_SCENE_CHUNKS))
        fuse_operators(path)
    save_checkpoint(network, output_directory / SEGMENTER_CHECKPOINT_FILENAME)


def write_embedder(network: EmbedderNet, pool: Pool, output_directory: Path, effort: float) -> None:
    """Fits the head, and writes the 8-bit ONNX file and the folded checkpoint."""
    chunk_count = min(max(math.ceil(_HEAD_CHUNKS_PER_EFFORT * effort), _MIN_HEAD_CHUNKS), _MAX_HEAD_CHUNKS)
    groups = _render_pixels(CropRenderer(pool, 0), chunk_count)
    torch.manual_seed(0)
    views = [augment_groups(batch.to(DEVICE), VIEW_COUNT).byte().cpu() for batch in torch.from_numpy(groups).split(16)]
    prepare_for_export(network).fit_head(torch.cat(views).unflatten(0, (-1, VIEW_COUNT)))
    crops = groups.reshape(-1, CROP_HEIGHT, CROP_WIDTH, 4)
    batches = np.random.default_rng(0).choice(crops, (_CALIBRATION_BATCH_COUNT, _CALIBRATION_BATCH_SIZE), replace=False)
    with write_atomically(output_directory / EMBEDDER_FILENAME) as path:
        export_embedder(network, path)
        quantize_network(path, batches)
        fuse_operators(path)
    save_checkpoint(network, output_directory / EMBEDDER_CHECKPOINT_FILENAME)


def _load_or_render_rig(pool: Pool, embedder: Embedder, seed: int, cache_directory: Path) -> Rig:
    if not (cache_path := cache_directory / f"{embedder.network.cache_key}-{seed}.npz").exists():
        with write_atomically(cache_path) as path:
            np.savez(path, *render_rig(pool, embedder, seed))
    with np.load(cache_path) as arrays:
        return Rig(*arrays.values())


def write_decision(
    embedder_path: Path, pool: Pool, cache_directory: Path, output_directory: Path, effort: float
) -> None:
    """Fits `decision.json` for the ONNX embedder at `embedder_path`. `cache_directory` keeps the rendered rigs."""
    cache_directory.mkdir(parents=True, exist_ok=True)
    embedder, rng = Embedder(OnnxNetwork(embedder_path.read_bytes())), np.random.default_rng(0)
    rig_count = max(math.ceil(_RIGS_PER_EFFORT * effort), _MIN_RIGS)
    rigs = [_load_or_render_rig(pool, embedder, seed, cache_directory) for seed in range(rig_count)]
    episodes = [sample_episode(rng, rigs) for _ in range(_EPISODES_PER_RIG * rig_count)]
    with write_atomically(output_directory / "decision.json") as path:
        loss = fit_decision(episodes, path)
    logger.info("decision: negative log likelihood %.3f on %d episodes", loss, len(episodes))
