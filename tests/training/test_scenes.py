"""The segmenter's training scenes, and its loss."""

import numpy as np
import pytest

pytest.importorskip("torch", reason="the train extra is not installed")

import torch

from partsight.segmentation.votes import STRIDE, UNIT_SIGMA, VOTE_CHANNELS
from partsight.synthesis import distractors, kinds
from partsight.synthesis.canvas import create_cutout_sprite
from partsight.synthesis.studio import Design, Studio, capture_pixels
from partsight.training.pool import IGNORED_LABEL, LabeledImage, Pool
from partsight.training.segmenter import layouts
from partsight.training.segmenter.loss import compute_losses
from partsight.training.segmenter.scenes import LABEL_COUNT, SIDE, SceneRenderer


@pytest.fixture
def compositor():
    return Studio(SIDE, SIDE).create_compositor()


@pytest.mark.parametrize("seed", range(3))
def test_packed_parts_touch_but_hardly_overlap(compositor, seed):
    layouts.pack_parts(np.random.default_rng(seed), compositor, layouts.Design([kinds.build_sprite("nut", 1)], 24), 30)
    assert compositor.labels.max() > 15
    assert compositor.compute_occlusion_fractions().mean() < 0.15
    left, right = compositor.labels[:, :-2], compositor.labels[:, 2:]
    are_adjacent = (left != right) & (left > 0) & (right > 0)
    assert len(np.union1d(left[are_adjacent], right[are_adjacent])) > 0.6 * compositor.labels.max()


@pytest.mark.parametrize("seed", range(3))
def test_scattering_places_at_most_the_given_count(compositor, seed):
    layouts.scatter_parts(
        np.random.default_rng(seed), compositor, [layouts.Design([kinds.build_sprite("screw", 1)], 40)], 10
    )
    assert 5 <= compositor.labels.max() <= 10


def test_tape_covers_the_ends_of_a_row_and_has_no_label(compositor):
    design = layouts.Design([kinds.build_sprite("screw", 1)], 100)
    layouts.place_taped_row(np.random.default_rng(0), compositor, design, distractors.build_tape(0))
    part_count = np.random.default_rng(0).integers(3, 14)
    assert compositor.labels.max() == part_count
    assert np.median(compositor.compute_occlusion_fractions()[1:]) > 0.02


def test_scenes_are_repeatable_and_their_labels_index_the_occlusions():
    compositor = Studio(320, 320).scatter_parts([Design("nut", 1, 40)] * 3, 0)
    pixels = capture_pixels(compositor)
    image = LabeledImage(pixels, compositor.labels.astype(np.uint8), 40)
    pool = Pool([pixels], [pixels], [[image]], [[[create_cutout_sprite(pixels, compositor.labels == 1)]]])
    chunk = scenes, labels, occlusions = SceneRenderer(pool, 0).render_chunk()
    assert (scenes.shape[1:], scenes.dtype, labels.shape[1:]) == ((SIDE, SIDE, 3), np.uint8, (SIDE, SIDE))
    assert occlusions.shape == (len(scenes), LABEL_COUNT)
    assert labels.any(axis=(1, 2)).mean() > 0.7
    for scene_labels, scene_occlusions in zip(labels, occlusions, strict=True):
        visible_occlusions = scene_occlusions[np.setdiff1d(scene_labels, [0, IGNORED_LABEL])]
        assert ((visible_occlusions >= 0) & (visible_occlusions < 1)).all()
    assert all(map(np.array_equal, chunk, SceneRenderer(pool, 0).render_chunk(), strict=True))


def create_square_prediction(center_offset=0):
    """Returns mask logits, votes and labels for one 16-pixel square, whose votes are `center_offset` pixels off."""
    labels = torch.zeros(1, 32, 32, dtype=torch.long)
    labels[:, 8:24, 8:24] = 1
    sigma = ((16**2 - 1) / 12 + 1) ** 0.5  # the loss adds a variance of 1
    offsets = (16 + center_offset - (torch.arange(32 // STRIDE) + 0.5) * STRIDE) / sigma
    votes = torch.zeros(1, VOTE_CHANNELS, 32 // STRIDE, 32 // STRIDE)
    votes[:, 0], votes[:, 1], votes[:, 2] = offsets, offsets[:, None], np.log(sigma / UNIT_SIGMA)
    return torch.pixel_unshuffle(40.0 * labels[:, None] - 20, STRIDE), votes, labels


def test_the_loss_is_minimal_for_exact_predictions():
    exact, shifted = (compute_losses(*create_square_prediction(offset), torch.zeros(1, 2)) for offset in (0, 4))
    minimum = np.log1p(0.1)
    assert [exact[name].item() for name in ("mask", "center", "shape")] == pytest.approx(
        [0, minimum, minimum], abs=1e-4
    )
    assert shifted["center"] > 3 * minimum


def test_ignored_pixels_have_no_gradient():
    mask_logits, votes, labels = create_square_prediction()
    labels[:, :, :STRIDE] = -1
    outputs = torch.zeros_like(mask_logits, requires_grad=True), votes.requires_grad_()
    sum(compute_losses(*outputs, labels, torch.zeros(1, 2)).values()).backward()
    for output in outputs:
        assert not output.grad[..., 0].any()
        assert output.grad[..., 1].any()


def test_the_loss_is_finite_without_parts():
    mask_logits, votes, labels = create_square_prediction()
    assert all(loss.isfinite() for loss in compute_losses(mask_logits, votes, 0 * labels, torch.zeros(1, 2)).values())
