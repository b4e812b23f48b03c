"""A simulated arm over rendered parts. It uses their ground-truth masks, so a bad grasp misses or collides."""

from collections import defaultdict
from collections.abc import Mapping

import cv2
import numpy as np

from partsight.errors import RobotError
from partsight.geometry.lens import Lens
from partsight.geometry.plane import DEFAULT_HEIGHT_KEY
from partsight.io.labels import Label, LabeledImage
from partsight.recognizer import Recognizer
from partsight.robot.arm import Pick
from partsight.robot.cell import Gripper, Suction
from partsight.synthesis.gantry import PIXELS_PER_MM, Gantry, Mat, PlacedPart
from partsight.synthesis.studio import Design
from partsight.utils.progress import ProgressWrapper, ignore_progress
from partsight.workspace.model import Markers, Workspace

# Lengths in millimeters.
KNOWN_DESIGNS = {
    "wood screw": Design("screw", 1, 30),
    "short screw": Design("screw", 4, 22),
    "nut": Design("nut", 1, 13),
    "M4 washer": Design("washer", 2, 9),
    "M6 washer": Design("washer", 2, 12),
    "chip": Design("chip", 0, 20),
    "gear": Design("gear", 0, 18),
    "hex key": Design("bracket", 1, 24),
    "spacer": Design("turned", 3, 20),
    "sensor board": Design("board", 3, 28),
}
UNKNOWN_DESIGNS = [Design("washer", 2, 16), Design("screw", 9, 26), Design("transistor", 0, 19), Design("blob", 4, 18)]

_IMAGES_PER_PART = 5
_GAP_MM = 6
_NOISE_LEVELS = 3


class SimulatedArm:
    def __init__(self, tool: Gripper | Suction, seed: int = 0, kit: Mapping[str, Design] = KNOWN_DESIGNS) -> None:
        self.kit = kit
        self._tool, self._rng = tool, np.random.default_rng(seed)
        self.mat, self.gantry = Mat(), Gantry(tilt=15)
        self.workspace = Workspace(
            markers=Markers(kind="rings", spacing=(self.mat.side, self.mat.side)),
            lens=Lens(self.gantry.camera_matrix, (self.gantry.k1,)),
            size=(self.gantry.width, self.gantry.height),
            heights={DEFAULT_HEIGHT_KEY: 0},  # the rendered parts are flat
        )
        self.bins: dict[str, list[Design]] = defaultdict(list)
        self.place_parts([])

    def place_parts(self, parts: list[PlacedPart]) -> None:
        self.parts, self.compositor = parts, self.mat.composite_parts(parts)
        self._camera_image = self.gantry.render_image(self.compositor.pixels)

    def sample_designs(self, count: int) -> list[Design]:
        """Return one unknown design per eight, and the rest cycling through the kit's designs."""
        unknown_designs = [
            UNKNOWN_DESIGNS[index] for index in self._rng.integers(len(UNKNOWN_DESIGNS), size=count // 8)
        ]
        designs, first_index = list(self.kit.values()), int(self._rng.integers(len(self.kit)))
        known_designs = [designs[(first_index + index) % len(designs)] for index in range(count - len(unknown_designs))]
        return known_designs + unknown_designs

    def fill_tray(self, count: int) -> None:
        self.place_parts(self.mat.scatter_parts(self.sample_designs(count), self._rng, _GAP_MM))

    def capture_image(self) -> np.ndarray:
        return cv2.add(
            self._camera_image, self._rng.integers(_NOISE_LEVELS + 1, size=self._camera_image.shape, dtype=np.uint8)
        )

    def teach_kit(self, recognizer: Recognizer, progress: ProgressWrapper = ignore_progress) -> None:
        """Enroll the kit from five labeled images, each of which contains every design."""
        images, names = [], {design: name for name, design in self.kit.items()}
        for _ in range(_IMAGES_PER_PART):
            self.place_parts(self.mat.scatter_parts(list(names), self._rng, _GAP_MM))
            labels = []
            for label, part in enumerate(self.parts, 1):
                mask = self.gantry.render_image((self.compositor.labels == label) * np.uint8(255))
                x, y, width, height = cv2.boundingRect(mask)
                labels.append(Label(names[part.design], (x, y, width, height)))
            images.append(LabeledImage(self.capture_image(), labels))
        recognizer.teach_labeled_images(images, progress=progress)

    def _find_parts_in_rectangle(self, pick: Pick, offset: float, length: float, width: float) -> set[int]:
        """Return the part labels in a rectangle whose center is `offset` mm from `pick`, along its yaw."""
        cos, sin = np.cos(np.radians(pick.yaw)), np.sin(np.radians(pick.yaw))
        u, v = np.meshgrid(np.linspace(-length, length, 60) / 2 + offset, np.linspace(-width, width, 30) / 2)
        x, y = self.mat.convert_to_pixels(np.stack([pick.x + u * cos - v * sin, pick.y + u * sin + v * cos])).astype(
            int
        )
        inside = (np.minimum(x, y) >= 0) & (np.maximum(x, y) < len(self.compositor.labels))
        return set(self.compositor.labels[y[inside], x[inside]].tolist()) - {0}

    def _find_grasped_parts(self, pick: Pick) -> set[int]:
        x, y = self.mat.convert_to_pixels((pick.x, pick.y)).astype(int)
        if isinstance(self._tool, Suction):
            rows, columns = np.ogrid[: len(self.compositor.labels), : len(self.compositor.labels)]
            covered_labels = self.compositor.labels[
                np.hypot(columns - x, rows - y) < self._tool.diameter / 2 * PIXELS_PER_MM
            ]
            return set(covered_labels.tolist()) if covered_labels.all() else set()
        opening, width, thickness = pick.opening or 0, self._tool.finger_width, self._tool.finger_thickness
        if any(
            self._find_parts_in_rectangle(pick, side * (opening + thickness) / 2, thickness, width) for side in (1, -1)
        ):
            raise RobotError(f"the simulated gripper collided with a part at {pick.x:g}, {pick.y:g}")
        return self._find_parts_in_rectangle(pick, 0, opening, width) if self.compositor.labels[y, x] else set()

    def execute_pick(self, pick: Pick) -> None:
        grasped_labels = self._find_grasped_parts(pick)
        self.bins[pick.name] += [self.parts[label - 1].design for label in grasped_labels]
        self.place_parts([part for label, part in enumerate(self.parts, 1) if label not in grasped_labels])

    def initialize_arm(self) -> None:
        """The simulated arm needs no initialization."""

    def move_to_observation_pose(self) -> None:
        """The simulated arm never occludes the camera."""

    def close(self) -> None:
        """The simulated arm holds no resources."""
