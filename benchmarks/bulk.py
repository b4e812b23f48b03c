"""Counts rendered layers and heaps of one part with nothing taught, and prints the errors and the warnings."""

import argparse

import numpy as np

from partsight import Recognizer
from partsight.synthesis import kinds
from partsight.synthesis.camera import simulate_camera
from partsight.synthesis.posing import tilt_sprite
from partsight.synthesis.studio import Studio

KINDS = ("machine_screw", "nut", "screw", "washer", "machine_screw", "nut", "capsule", "standoff")
SIDE_PX, MARGIN_PX = 1000, 70
ISOLATED_COUNT = 40


def render_pile(seed: int, *, is_heap: bool) -> tuple[np.ndarray, int]:
    """Returns an image of parts that were dropped around its center, and their number."""
    rng = np.random.default_rng(seed)
    color = tuple(np.clip(rng.uniform(120, 230) + rng.normal(0, 12, 3), 0, 255).astype(int))
    compositor = Studio(SIDE_PX, SIDE_PX, color, seed).create_compositor()
    sprite = kinds.build_sprite(KINDS[seed % len(KINDS)], seed)
    poses = [sprite, *(tilt_sprite(sprite, rng.uniform(0.05, 0.3), rng.uniform(0, 2 * np.pi)) for _ in range(4))]
    length = rng.uniform(32, 46) * (sprite.length / min(sprite.color.shape[:2])) ** 0.45
    for index in range(ISOLATED_COUNT + (150 if is_heap else 3000)):
        spread, max_overlap = (250, 0) if index < ISOLATED_COUNT else (90, 1 if is_heap else 0.03)
        center = tuple(rng.normal(SIDE_PX / 2, spread, 2).clip(MARGIN_PX, SIDE_PX - MARGIN_PX))
        compositor.place_sprite(poses[index % 5], center, length, rng.uniform(0, 360), max_overlap=max_overlap)
    return simulate_camera(rng, compositor.pixels), int(compositor.labels.max())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--count", type=int, default=40, help="the number of layers; there are half as many heaps")
    count = parser.parse_args().count
    print(
        "| arrangement | images | parts | exact | within 2% | warned | over 2% with no warning |\n" + "|---" * 7 + "|"
    )
    with Recognizer() as recognizer:
        for name, image_count in (("one layer", count), ("heap", count // 2)):
            rows = []
            for seed in range(6000, 6000 + image_count):
                image, expected = render_pile(seed, is_heap=name == "heap")
                scene = recognizer.find(image)
                rows.append((expected, abs(scene.total / expected - 1), bool(scene.warnings)))
            sizes, errors, warned = np.transpose(rows)
            cells = (errors == 0).sum(), (errors <= 0.02).sum(), int(warned.sum()), (errors * (1 - warned) > 0.02).sum()
            print(f"| {name} | {image_count} | {sizes.min():.0f} to {sizes.max():.0f}", *cells, sep=" | ", end=" |\n")


if __name__ == "__main__":
    main()
