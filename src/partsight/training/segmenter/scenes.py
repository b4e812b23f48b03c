"""Random labeled scenes for the segmenter: rendered parts and real cut-outs, on rendered and real backgrounds."""

from collections import deque

import cv2
import numpy as np

from partsight.synthesis import backgrounds, distractors, kinds
from partsight.synthesis.camera import simulate_camera
from partsight.synthesis.canvas import Sprite
from partsight.synthesis.compositor import Compositor
from partsight.synthesis.light import Light
from partsight.training.pool import IGNORED_LABEL, Pool
from partsight.training.sampling import build_part, render_background, sample_tilt
from partsight.training.segmenter.layouts import Design, pack_parts, place_close_up, place_taped_row, scatter_parts

SIDE = 256
LABEL_COUNT = 256
_SCENES_PER_CHUNK = 32
_RECENT_PART_COUNT, _REBUILD_PROBABILITY = 24, 0.07
_FAMILY_WEIGHTS = {"fasteners": 0.22, "electronics": 0.28, "tools": 0.22, "shapes": 0.1, "real": 0.03, "mixed": 0.15}
_LAYOUT_WEIGHTS = {
    "real": 0.2,
    "empty": 0.03,
    "close-up": 0.09,
    "packed": 0.07,
    "sparse": 0.2,
    "scattered": 0.39,
    "taped": 0.02,
}
_TYPICAL_LENGTHS = {"tools": 64, "electronics": 62}


class SceneRenderer:
    def __init__(self, pool: Pool, seed: int) -> None:
        self._pool, self._rng = pool, np.random.default_rng(seed)
        self._recent: dict[str, deque[list[Sprite]]] = {
            name: deque(maxlen=_RECENT_PART_COUNT) for name in kinds.FAMILIES
        }

    def _choose_key(self, weights: dict[str, float]) -> str:
        return str(self._rng.choice(list(weights), p=list(weights.values())))

    def _sample_poses(self, family: str) -> list[Sprite]:
        rng = self._rng
        if family == "mixed":
            family = rng.choice([*kinds.FAMILIES, "real"])
        if family == "real":
            return self._pool.sample_identities(rng, 1)[0]
        recent = self._recent[family]
        # Building a part costs much more than placing it, so each is used in several scenes.
        if rng.random() < _REBUILD_PROBABILITY + 1 / (1 + len(recent)) ** 2:
            kind = kinds.sample_kind(rng, family)
            sprite = build_part(self._pool, kind, int(rng.integers(2**31)))
            recent.append([sample_tilt(rng, kind, sprite) for _ in range(3)])
        return recent[rng.integers(len(recent))]

    def _crop_real_image(self) -> tuple[np.ndarray, np.ndarray]:
        rng = self._rng
        rig = self._pool.images_by_rig[rng.integers(len(self._pool.images_by_rig))]
        image = rig[rng.integers(len(rig))]
        height, width = image.labels.shape
        side = min(SIDE * image.median_length / np.exp(rng.uniform(np.log(12), np.log(170))), height, width)
        rows, columns = np.nonzero(image.labels[::4, ::4] % IGNORED_LABEL)
        index = rng.integers(len(rows))
        corner = np.array([rows[index], columns[index]]) * 4 - rng.uniform(-0.3, 1.3, 2) * side
        top, left = np.clip(corner, 0, (height - side, width - side)).astype(int)
        window = np.s_[top : top + int(side), left : left + int(side)]
        interpolation = cv2.INTER_AREA if side > SIDE else cv2.INTER_CUBIC
        pixels = cv2.resize(image.pixels[window], (SIDE, SIDE), interpolation=interpolation)
        return pixels, cv2.resize(image.labels[window], (SIDE, SIDE), interpolation=cv2.INTER_NEAREST_EXACT)

    def _create_compositor(self) -> Compositor:
        rng, size = self._rng, (SIDE, SIDE)
        background = render_background(rng, size, self._pool)
        if rng.random() < 0.15:
            background = backgrounds.add_sheet_border(
                rng, background, backgrounds.render_plain_background(rng, size, self._pool.textures)
            )
        else:
            for _ in range(rng.choice(3, p=[0.65, 0.25, 0.1])):
                background = backgrounds.add_surroundings(rng, background, self._pool.clutter)
        compositor = Compositor(background, Light(rng))
        if rng.random() < 0.1:
            center, length = rng.uniform(0.1, 0.9, 2) * SIDE, rng.uniform(1.6, 2.6) * SIDE
            cable, y_scale = distractors.build_cable(int(rng.integers(2**31))), rng.uniform(0.4, 1.3)
            compositor.place_sprite(cable, tuple(center), length, rng.uniform(0, 360), y_scale=y_scale, is_part=False)
        if rng.random() < 0.1:
            # The wrist's end lies just outside one edge.
            edge_angle, length = rng.integers(4) * np.pi / 2, np.exp(rng.uniform(-0.8, 0.7)) * SIDE
            inwards, angle = np.array([np.cos(edge_angle), np.sin(edge_angle)]), edge_angle + rng.normal(0, 0.35)
            entry = SIDE * (0.5 - inwards / 2 + inwards[::-1] * rng.uniform(-0.4, 0.4))
            center = entry + np.array([np.cos(angle), np.sin(angle)]) * length * rng.uniform(-0.35, 0.42)
            hand = distractors.build_hand(int(rng.integers(2**31)))
            compositor.place_sprite(hand, tuple(center), length, np.degrees(angle), is_part=False)
        return compositor

    def _scatter_family(self, compositor: Compositor, density: float) -> None:
        rng, family = self._rng, self._choose_key(_FAMILY_WEIGHTS)
        typical_length = np.clip(_TYPICAL_LENGTHS.get(family, 48) * np.exp(rng.normal(0, 0.55)), 9, 210)
        length_spread, designs = rng.choice([0.2, 0.35, 0.7]), []
        for _ in range(rng.choice([1, 3, 8, 14])):
            poses = self._sample_poses(family)
            # Slim parts are longer, or they would be too thin to see.
            elongation = (0.3 / max(min(poses[0].color.shape[:2]) / poses[0].length, 0.1)) ** 0.3
            length = typical_length * elongation * np.exp(rng.normal(0, length_spread))
            designs.append(Design(poses, float(np.clip(length, 6, 1.05 * SIDE))))
        count = density * (SIDE / typical_length) ** 2 * (1.5 if family == "tools" else 1)
        scatter_parts(rng, compositor, designs, int(np.clip(count, 1, 50)))

    def _add_taped_row(self, compositor: Compositor) -> None:
        rng = self._rng
        sprites = (kinds.build_sprite(rng.choice(["resistor", "diode"]), int(rng.integers(2**31))) for _ in range(20))
        straight = next((sprite for sprite in sprites if 6 * min(sprite.color.shape[:2]) < sprite.length), None)
        if straight:
            tape = distractors.build_tape(int(rng.integers(2**31)))
            place_taped_row(rng, compositor, Design([straight], rng.uniform(55, 170)), tape)

    def _render_scene(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        rng, layout, ignored = self._rng, self._choose_key(_LAYOUT_WEIGHTS), np.zeros((SIDE, SIDE), bool)
        if layout == "real":
            pixels, labels = self._crop_real_image()
            ignored = labels == IGNORED_LABEL
            compositor = Compositor(pixels, Light(rng), np.where(ignored, 0, labels))
            if rng.random() < 0.45 and compositor.labels.max() < LABEL_COUNT - 60:
                self._scatter_family(compositor, rng.uniform(0.05, 0.4))
        else:
            compositor = self._create_compositor()
        if layout == "close-up":
            place_close_up(rng, compositor, self._sample_poses(rng.choice(["electronics", "mixed"]))[0])
        elif layout == "packed":
            family = rng.choice(["fasteners", "fasteners", "fasteners", "shapes", "mixed"])
            design = Design(self._sample_poses(family), np.exp(rng.uniform(np.log(12), np.log(70))))
            pack_parts(rng, compositor, design, int(min(rng.uniform(0.5, 2.5) * (SIDE / design.length) ** 2, 130)))
        elif layout == "taped":
            self._add_taped_row(compositor)
        elif layout == "sparse":
            self._scatter_family(compositor, rng.uniform(0.02, 0.2))
        elif layout == "scattered":
            self._scatter_family(compositor, rng.uniform(0.2, 1.5))
        occlusions = compositor.compute_occlusion_fractions().astype(np.float32)
        labels = np.where(ignored & (compositor.labels == 0), IGNORED_LABEL, compositor.labels).astype(np.uint8)
        return simulate_camera(rng, compositor.pixels), labels, np.pad(occlusions, (0, LABEL_COUNT - len(occlusions)))

    def render_chunk(self) -> tuple[np.ndarray, ...]:
        """Returns pixels (N, SIDE, SIDE, 3), labels (N, SIDE, SIDE), and occlusion fractions (N, LABEL_COUNT)."""
        return tuple(map(np.stack, zip(*(self._render_scene() for _ in range(_SCENES_PER_CHUNK)), strict=True)))
