import time

import numpy as np
import pytest
from rig import PART_DESIGNS, STUDIO, render_tray

pytest.importorskip("torch", reason="the train extra is not installed")

import torch

from partsight.embedding.crops import CROP_HEIGHT, CROP_WIDTH, extract_aligned_crops
from partsight.embedding.embedder import (
    EMBEDDING_SIZE,
    LEARNED_EMBEDDING_SIZE,
    extract_learned_embedding,
    normalize_vectors,
)
from partsight.gallery.features import FeatureExtractor
from partsight.geometry.pyramid import ImagePyramid
from partsight.runtime.network import OnnxNetwork
from partsight.synthesis.studio import Design, Studio, capture_pixels
from partsight.training import checkpoints, restoring
from partsight.training.device import DEVICE
from partsight.training.embedder.network import EmbedderNet
from partsight.training.export import export_embedder, export_segmenter
from partsight.training.loop import train_network
from partsight.training.quantization import fuse_operators, quantize_network, quantize_segmenter
from partsight.training.segmenter.network import SegmenterNet
from partsight.training.segmenter.trainer import compute_batch_losses

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")


@pytest.fixture(autouse=True)
def single_thread():
    """On a busy machine, PyTorch's threads spend minutes waiting for each other."""
    thread_count = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(thread_count)


def convert_to_tensor(images):
    return torch.tensor(images).permute(0, 3, 1, 2).float()


def compute_mask_iou(first, second):
    return (first & second).sum() / (first | second).sum()


@pytest.fixture(scope="module")
def tray_crops():
    image = ImagePyramid(render_tray())
    instances = FeatureExtractor.from_pretrained().segmentation_network.segment_at_scale(image, 1.5).instances
    return extract_aligned_crops(image, [instance.shape for instance in instances])


def test_the_exported_segmenter_matches_in_float_and_in_8_bits(tmp_path):
    """The export includes the preprocessing: ultralytics/ultralytics/issues/10419 on github.com"""
    images, network = STUDIO.render_image(PART_DESIGNS.values(), 0)[None], restoring.restore_segmenter()
    with torch.no_grad():
        expected_votes = network(convert_to_tensor(images))[1].numpy()
    export_segmenter(network, path := tmp_path / "finder.onnx")
    float_logits, votes, _ = OnnxNetwork(path.read_bytes())(images)
    assert np.abs(votes - expected_votes).max() < 1e-3 * expected_votes.std()
    float_size = path.stat().st_size
    quantize_segmenter(path, images.repeat(4, axis=0))
    assert compute_mask_iou(float_logits > 0, OnnxNetwork(path.read_bytes())(images)[0] > 0) > 0.95
    assert path.stat().st_size < 0.35 * float_size
    quantized_votes = OnnxNetwork(path.read_bytes())(images)[1]
    fuse_operators(path)
    assert OnnxNetwork(path.read_bytes())(images)[1] == pytest.approx(quantized_votes, abs=1e-4)
    assert b"site-packages" not in path.read_bytes()


def test_the_exported_embedder_matches_in_float_and_in_8_bits(tmp_path, tray_crops):
    network = restoring.restore_embedder()
    with torch.no_grad():
        expected = normalize_vectors(network(torch.tensor(tray_crops).float()).numpy())
    export_embedder(network, path := tmp_path / "describer.onnx")
    (embeddings,) = OnnxNetwork(path.read_bytes())(tray_crops)
    assert embeddings.shape == (len(tray_crops), EMBEDDING_SIZE)
    assert embeddings[:, :LEARNED_EMBEDDING_SIZE] == pytest.approx(expected, abs=1e-4)
    quantize_network(path, [tray_crops])
    (quantized,) = OnnxNetwork(path.read_bytes())(tray_crops[:1])
    assert extract_learned_embedding(quantized)[0] @ expected[0] > 0.95
    assert quantized[0, LEARNED_EMBEDDING_SIZE:] == pytest.approx(embeddings[0, LEARNED_EMBEDDING_SIZE:], abs=1e-4)


def test_the_shipped_checkpoints_match_the_shipped_onnx_files(tray_crops):
    extractor, image = FeatureExtractor.from_pretrained(), render_tray()
    with torch.no_grad():
        embeddings = normalize_vectors(restoring.restore_embedder()(torch.tensor(tray_crops).float()).numpy())
        logits = restoring.restore_segmenter()(convert_to_tensor(image[None]))[0]
    assert (embeddings * extract_learned_embedding(extractor.embedder.embed_crops(tray_crops))).sum(axis=1).min() > 0.95
    mask = torch.pixel_shuffle(logits, 4)[0, 0].numpy() > 0
    assert compute_mask_iou(mask, extractor.segmentation_network.compute_outputs(image)[0] > 0) > 0.95


@pytest.mark.parametrize(
    ("network_type", "input_shape"), [(SegmenterNet, (2, 3, 64, 64)), (EmbedderNet, (2, CROP_HEIGHT, CROP_WIDTH, 4))]
)
@torch.no_grad()
def test_folding_batch_norms_keeps_the_outputs(network_type, input_shape):
    torch.manual_seed(0)
    network, inputs = network_type(pretrained=False), 255 * torch.rand(input_shape)
    for _ in range(5):  # moves the running statistics from their initial values
        network(inputs)
    expected = network.eval()(inputs)[0]
    restoring.prepare_for_export(network)
    assert not any(isinstance(layer, torch.nn.BatchNorm2d) for layer in network.modules())
    assert (network(inputs)[0] - expected).abs().max() < 1e-3 * expected.std()


def test_training_reduces_the_loss():
    torch.manual_seed(0)
    compositor = Studio(128, 128).scatter_parts([Design("screw", 1, 50), Design("nut", 1, 25)], 0)
    batch = [
        torch.tensor(array, device=DEVICE)[None] for array in (capture_pixels(compositor), compositor.labels, [0.0] * 3)
    ]
    network, totals = SegmenterNet(pretrained=False), []

    def compute_losses(_elapsed):
        losses = compute_batch_losses(network, *batch)
        totals.append(sum(losses.values()).item())
        return losses

    assert train_network(network, compute_losses, np.arange(25) / 25, lambda _step, _elapsed: 3e-3) == 25
    assert totals[-1] < 0.8 * totals[0]


def test_training_resumes_from_the_progress_in_its_checkpoint(tmp_path, monkeypatch):
    path, network, clock = tmp_path / "checkpoint.safetensors", torch.nn.Linear(2, 2), [0.0]
    monkeypatch.setattr(time, "monotonic", lambda: clock[0])

    def train_until(last_fraction):
        fractions = []
        for fraction in checkpoints.iterate_with_checkpoints(network, path, 1000):
            if fraction > last_fraction:
                break
            fractions.append(fraction)
            clock[0] += 125
            network.bias.data.fill_(fraction)
        return fractions

    assert train_until(0.3) == [0, 0.125, 0.25]
    assert checkpoints.load_checkpoint(torch.nn.Linear(2, 2), path).bias.tolist() == [0.25, 0.25]
    assert train_until(1) == [0.25, 0.375, 0.5, 0.625, 0.75, 0.875]
    assert checkpoints.read_progress(path) == 1
