"""The embedder's training objective.

Three heads read the pooled features. One tells look-alikes apart, by contrastive learning (Chen et al., 2020). One
predicts the kind, which keeps two unlike screwdrivers nearer than a nut. One predicts the features of DINOv2 (Oquab
et al., 2024), which preserves what real parts have and rendered ones lack.
"""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from partsight.training.augmentation import jitter_geometry, jitter_photometry, permute_channels, sample_events
from partsight.training.device import DEVICE, use_mixed_precision
from partsight.training.embedder.crops import KIND_NAMES, LOOK_ALIKE_COUNT, VIEW_COUNT
from partsight.training.embedder.network import POOLED_SIZE, EmbedderNet
from partsight.training.network import TrainableNet, normalize_pixels
from partsight.training.replay import ReplayBuffer

_TEACHER_NAME, _TEACHER_SIZE, _TEACHER_INPUT = "facebook/dinov2-small", 384, (98, 154)
_TEACHER_FRACTION = 0.4  # of a batch
_TEACHER_WEIGHT = 4
_TEMPERATURE = 0.1
_PAIR = 2


def augment_groups(groups: Tensor, view_count: int = _PAIR) -> Tensor:
    """From (N, LOOK_ALIKE_COUNT, VIEW_COUNT, H, W, 4) bytes to `view_count` consecutive float crops of each part."""
    parts = groups.flatten(0, 1)
    views = torch.rand(len(parts), VIEW_COUNT, device=DEVICE).topk(view_count).indices
    crops = parts[torch.arange(len(parts), device=DEVICE)[:, None], views].flatten(0, 1)
    for axis in (1, 2):
        crops = torch.where(sample_events(len(crops), 0.5), crops.flip(axis), crops)
    crops = torch.where(sample_events(len(crops), 0.6), jitter_geometry(crops.float(), 0.025), crops)
    # Recoloring a whole group makes new parts; the changes to each view are those of light and lens.
    colors = permute_channels(crops[..., :3], 0.3, LOOK_ALIKE_COUNT * view_count)
    colors = jitter_photometry(colors, white_balance_sigma=0.07, gray_probability=0.08)
    return torch.cat([colors, crops[..., 3:]], dim=3)


class Teacher:
    def __init__(self) -> None:
        from transformers import Dinov2Model

        self._model: Any = Dinov2Model.from_pretrained(_TEACHER_NAME).to(DEVICE).eval()

    @torch.no_grad()
    def embed_crops(self, crops: Tensor) -> Tensor:
        """(N, 384), centered on the batch."""
        masked = (normalize_pixels(crops[..., :3]) * crops[..., 3:] / 255).permute(0, 3, 1, 2)
        with use_mixed_precision():
            features = self._model(F.interpolate(masked, _TEACHER_INPUT, mode="bilinear")).pooler_output.float()
        return features - features.mean(dim=0)


class Student(TrainableNet):
    head_names = ("embedder.head", "identity_head", "kind_head", "teacher_head")

    def __init__(self, embedder: EmbedderNet) -> None:
        super().__init__()
        self.embedder = embedder
        self.identity_head = nn.Sequential(nn.Linear(POOLED_SIZE, 256, bias=False), nn.BatchNorm1d(256))
        self.kind_head = nn.Linear(POOLED_SIZE, len(KIND_NAMES))
        self.teacher_head = nn.Linear(POOLED_SIZE, _TEACHER_SIZE)

    def compute_losses(self, crops: Tensor, kinds: Tensor, teacher_features: Tensor) -> dict[str, Tensor]:
        """`crops` come from `augment_groups`, `kinds` has one index a group, and the teacher saw the first crops."""
        with use_mixed_precision(DEVICE.type == "cuda"):  # on a CPU, depthwise layers train more slowly in bfloat16
            pooled = self.embedder.pool_features(crops)[:, :POOLED_SIZE].float()
        identities = F.normalize(self.identity_head(pooled))
        logits = (identities @ identities.T / _TEMPERATURE).fill_diagonal_(-1e4)
        kinds = kinds.repeat_interleave(LOOK_ALIKE_COUNT * _PAIR)
        predicted = self.teacher_head(pooled[: len(teacher_features)])
        kind_loss = F.cross_entropy(
            self.kind_head(pooled), kinds, ignore_index=KIND_NAMES.index("real"), label_smoothing=0.1
        )
        return {
            "identity": F.cross_entropy(logits, torch.arange(len(crops), device=DEVICE) ^ 1),
            "kind": 0.5 * kind_loss,
            "teacher": _TEACHER_WEIGHT * (1 - F.cosine_similarity(predicted, teacher_features)).mean(),
        }


def sample_student_losses(
    student: Student, teacher: Teacher, buffer: ReplayBuffer, group_count: int
) -> dict[str, Tensor]:
    """Returns the losses on one augmented batch from a buffer of `CropRenderer`."""
    groups, kinds = buffer.sample_batch(group_count)
    crops = augment_groups(groups)
    return student.compute_losses(crops, kinds, teacher.embed_crops(crops[: int(_TEACHER_FRACTION * len(crops))]))
