"""The kit paper's baseline: RetinaNet on a pretrained ResNet-18, trained on every label of a set."""

import argparse
import itertools
import math
import time
from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np
import timm
import torch
from torchvision.models.detection import RetinaNet
from torchvision.models.detection.backbone_utils import BackboneWithFPN
from torchvision.ops import nms
from torchvision.ops.feature_pyramid_network import LastLevelP6P7

from partsight.evaluation.metrics import DetectionMetrics
from partsight.io.labels import Label, read_labeled_dataset
from partsight.results import Part, Scene
from partsight.training.device import use_mixed_precision

TARGET_LENGTH_PX = 56  # matches the smallest anchors
CROP_SIDE_PX, BATCH_SIZE, LEARNING_RATE = 256, 4, 4e-4
THRESHOLD_IMAGE_COUNT = 8

Sample = tuple[np.ndarray, list[Label]]


def build_network(class_count: int) -> RetinaNet:
    resnet = timm.create_model("resnet18.a1_in1k", pretrained=True)
    layers = {"layer2": "0", "layer3": "1", "layer4": "2"}
    backbone = BackboneWithFPN(resnet, layers, [128, 256, 512], 256, LastLevelP6P7(256, 256))
    network = RetinaNet(backbone, class_count, detections_per_img=1000, topk_candidates=5000)
    network.transform.resize = lambda image, target: (image, target)  # the images are already scaled
    return network.to(memory_format=torch.channels_last)


def convert_to_tensor(pixels: np.ndarray) -> torch.Tensor:
    return torch.tensor(pixels).permute(2, 0, 1) / 255


def generate_crops(samples: list[Sample], names: list[str], scale: float) -> Iterator[tuple[torch.Tensor, dict]]:
    """Yield crops around random labels, with flips, 90-degree rotations and brightness jitter.

    There is no scale augmentation, because size distinguishes classes.
    """
    rng = np.random.default_rng(0)
    scaled = [
        (cv2.resize(pixels, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA), labels)
        for pixels, labels in samples
        if labels
    ]
    while True:
        pixels, labels = scaled[rng.integers(len(scaled))]
        boxes = np.reshape([label.box for label in labels], (-1, 2, 2)).cumsum(axis=1) * scale
        anchor_point = rng.choice(boxes).mean(axis=0) if rng.random() < 0.85 else rng.random(2) * pixels.shape[1::-1]
        x, y = np.clip(
            anchor_point - rng.random(2) * CROP_SIDE_PX, 0, np.subtract(pixels.shape[1::-1], CROP_SIDE_PX)
        ).astype(int)
        crop, crop_boxes = pixels[y : y + CROP_SIDE_PX, x : x + CROP_SIDE_PX], (boxes - (x, y)).clip(0, CROP_SIDE_PX)
        is_visible = np.diff(crop_boxes, axis=1).prod(axis=(1, 2)) > 0.4 * np.diff(boxes, axis=1).prod(axis=(1, 2))
        for _ in range(rng.integers(4)):
            crop, crop_boxes = np.rot90(crop), crop_boxes[..., ::-1] * (1, -1) + (0, CROP_SIDE_PX)
        if rng.random() < 0.5:
            crop, crop_boxes = crop[:, ::-1], crop_boxes * (-1, 1) + (CROP_SIDE_PX, 0)
        target = {
            "boxes": torch.tensor(np.sort(crop_boxes[is_visible], axis=1).reshape(-1, 4), dtype=torch.float32),
            "labels": torch.tensor([names.index(label.name) for label in labels])[is_visible],
        }
        yield (convert_to_tensor(crop.copy()) * math.exp(rng.normal(0, 0.12))).clamp(max=1), target


def train_network(network: RetinaNet, crops: Iterator[tuple[torch.Tensor, dict]], seconds: float) -> None:
    optimizer = torch.optim.AdamW(network.parameters(), weight_decay=0.01, fused=True)
    for step in itertools.count(1):
        if (progress := time.process_time() / seconds) >= 1:
            print(f"{step * BATCH_SIZE} crops of {CROP_SIDE_PX} pixels")
            return
        images, targets = zip(*itertools.islice(crops, BATCH_SIZE), strict=True)
        with use_mixed_precision():
            features = list(network.backbone((batch := network.transform(list(images))[0]).tensors).values())
            outputs = {name: output.float() for name, output in network.head(features).items()}
        anchors = network.anchor_generator(batch, [feature.float() for feature in features])
        loss = sum(network.compute_loss(list(targets), outputs, anchors).values())
        optimizer.zero_grad()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(network.parameters(), 5)
        optimizer.param_groups[0]["lr"] = LEARNING_RATE * min(step / 100, (1 + math.cos(math.pi * progress)) / 2)
        optimizer.step()
        if step % 100 == 0:
            print(f"{progress:.0%}: loss {loss.item():.2f}", flush=True)


@torch.no_grad()
def detect_parts(network: RetinaNet, pixels: np.ndarray, names: list[str], scale: float) -> list[Part]:
    (detections,) = network(
        [convert_to_tensor(cv2.resize(pixels, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA))]
    )
    parts = []
    for index in nms(detections["boxes"], detections["scores"], 0.6).tolist():  # class-agnostic
        left, top, right, bottom = (detections["boxes"][index] / scale).round().int().tolist()
        name, box = names[detections["labels"][index]], (left, top, right - left, bottom - top)
        parts.append(Part(name, detections["scores"][index].item(), box, [], (0, 0), 0))
    return parts


def compute_metrics(samples: list[Sample], detections: list[list[Part]], threshold: float) -> dict[str, float | None]:
    metrics = DetectionMetrics()
    for (_, labels), parts in zip(samples, detections, strict=True):
        metrics.add_scene(labels, Scene(None, 0, 0, [part for part in parts if part.confidence >= threshold]))
    return metrics.compute_summary()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("set", type=Path, help="a directory with train.json and test.json")
    parser.add_argument("--core-minutes", type=float, default=60, help="CPU time; 60 is half an hour of two cores")
    parser.add_argument("--save", type=Path, help="where to keep the weights")
    args = parser.parse_args()
    torch.manual_seed(0)
    torch.set_num_threads(1)
    training, test = (
        [image.load_image_and_labels() for image in read_labeled_dataset(args.set / f"{split}.json")]
        for split in ("train", "test")
    )
    names = sorted({label.name for _, labels in training for label in labels})
    scale = TARGET_LENGTH_PX / np.median([max(label.box[2:]) for _, labels in training for label in labels])
    network = build_network(len(names))
    train_network(network, generate_crops(training, names, scale), args.core_minutes * 60)
    if args.save:
        torch.save(network.state_dict(), args.save)
    network.eval()
    threshold_samples = training[:THRESHOLD_IMAGE_COUNT]
    detections = [detect_parts(network, pixels, names, scale) for pixels, _ in threshold_samples]
    threshold = max(
        np.arange(0.1, 0.8, 0.05), key=lambda threshold: compute_metrics(threshold_samples, detections, threshold)["f1"]
    )
    start_time = time.process_time()
    detections = [detect_parts(network, pixels, names, scale) for pixels, _ in test]
    print(f"{(time.process_time() - start_time) / len(test) * 1000:.0f} ms a photo on one thread")
    print(f"{sum(weight.numel() for weight in network.parameters())} parameters; threshold {threshold:.2f}")
    print(compute_metrics(test, detections, threshold))


if __name__ == "__main__":
    main()
