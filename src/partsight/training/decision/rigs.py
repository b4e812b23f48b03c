"""Renders rigs: a few parts that are photographed many times in one scene, and a few times in another."""

from typing import NamedTuple

import numpy as np

from partsight.embedding.crops import extract_aligned_crops
from partsight.embedding.embedder import Embedder
from partsight.gallery.augmentation import relight_crops
from partsight.geometry.pyramid import ImagePyramid
from partsight.synthesis import kinds
from partsight.synthesis.camera import simulate_camera
from partsight.synthesis.canvas import Sprite
from partsight.synthesis.compositor import Compositor
from partsight.synthesis.light import Light
from partsight.training.embedder.crops import corrupt_mask
from partsight.training.pool import Pool
from partsight.training.sampling import build_part, render_background, sample_tilt

GROUP_COUNT, GROUP_SIZE = 3, 3
SAME_SCENE_VIEWS, OTHER_SCENE_VIEWS, AUGMENTATION_COUNT = 7, 2, 4
_FAMILY_WEIGHTS = {"fasteners": 0.2, "electronics": 0.25, "tools": 0.15, "shapes": 0.1, "real": 0.3}
_VARIANT_PROBABILITY = 0.35  # that a group's parts differ in a few details, and not in everything but their kind
_SIDE = 352


class Rig(NamedTuple):
    """Arrays are indexed by part, in groups of `GROUP_SIZE` parts of one kind, and then by view."""

    embeddings: np.ndarray  # (parts, views, AUGMENTATION_COUNT, EMBEDDING_SIZE); the last augmentation is relit
    log_sizes: np.ndarray  # (parts, views, 2)
    colors: np.ndarray  # (2, 3), of the two scenes' backgrounds


def _build_group(rng: np.random.Generator, pool: Pool, family: str) -> list[tuple[str, list[Sprite]]]:
    if family == "real":
        return [("real", identity) for identity in pool.sample_identities(rng, GROUP_SIZE)]
    kind, seed, are_variants = (
        kinds.sample_kind(rng, family),
        int(rng.integers(2**30)),
        rng.random() < _VARIANT_PROBABILITY,
    )
    designs = [(seed, index) if are_variants else (seed + index, 0) for index in range(GROUP_SIZE)]
    return [
        (kind, [build_part(pool, kind, seed, variant=variant, pose=pose) for pose in range(2)])
        for seed, variant in designs
    ]


def _render_view(
    rng: np.random.Generator, compositor: Compositor, camera_seed: int, sprites: list[Sprite], lengths: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Returns crops (parts, 2, H, W, 4) under two faulty masks each, and the log sizes (parts, 2) of the first."""
    cells = np.stack(np.divmod(rng.permutation(len(sprites)), GROUP_COUNT), axis=1)
    centers = (cells + rng.uniform(0.35, 0.65, cells.shape)) * _SIDE / GROUP_COUNT
    for sprite, length, center in zip(sprites, lengths, centers, strict=True):
        compositor.place_sprite(sprite, tuple(center), length, rng.uniform(0, 360), y_scale=np.exp(rng.normal(0, 0.05)))
    shapes = []
    for label in range(1, len(sprites) + 1):
        mask = (compositor.labels == label).astype(np.uint8)
        mask[0, 0] |= not mask.any()
        shapes += [corrupt_mask(rng, mask) for _ in range(2)]
    crops = extract_aligned_crops(
        ImagePyramid(simulate_camera(np.random.default_rng(camera_seed), compositor.pixels)), shapes
    )
    return crops.reshape(len(sprites), 2, *crops.shape[1:]), np.log([shape.sigmas for shape in shapes[::2]])


def render_rig(pool: Pool, embedder: Embedder, seed: int) -> Rig:
    """The groups of most rigs are of one family, as the parts of a real drawer are."""
    rng = np.random.default_rng(seed)
    families = rng.choice(list(_FAMILY_WEIGHTS), GROUP_COUNT, p=list(_FAMILY_WEIGHTS.values()))
    families = families[:1].repeat(GROUP_COUNT) if rng.random() < 0.6 else families
    parts = [part for family in families for part in _build_group(rng, pool, family)]
    lengths, views, colors = rng.uniform(60, 125, len(parts)), [], []
    for view_count, zoom in ((SAME_SCENE_VIEWS, 1), (OTHER_SCENE_VIEWS, rng.uniform(0.6, 1.1))):
        background, light = render_background(rng, (_SIDE, _SIDE), pool), Light(rng)
        camera_seed, is_steady = int(rng.integers(2**31)), rng.random() < 0.5
        colors.append(background.mean(axis=(0, 1)))
        for index in range(view_count):
            compositor = Compositor(background, light if is_steady else Light(rng))
            sprites = [sample_tilt(rng, kind, poses[rng.integers(len(poses))]) for kind, poses in parts]
            views.append(_render_view(rng, compositor, camera_seed + index * (not is_steady), sprites, lengths * zoom))
    crops, log_sizes = (np.stack(field, axis=1) for field in zip(*views, strict=True))
    first, second = (crops[:, :, index].reshape(-1, *crops.shape[3:]) for index in range(2))
    augmented = first, second[:, ::-1], second[:, :, ::-1], relight_crops(first[:, ::-1, ::-1].repeat(2, axis=0))
    embeddings = np.stack([embedder.embed_crops(np.ascontiguousarray(one)) for one in augmented], axis=1)
    return Rig(embeddings.reshape(*crops.shape[:2], AUGMENTATION_COUNT, -1), log_sizes, np.array(colors))
