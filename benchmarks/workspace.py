"""Measures the position and angle errors of rendered parts, at a tilt of 25 degrees and with k1 = -0.41."""

import math

import cv2
import numpy as np

from partsight import Recognizer
from partsight.robot.cell import Gripper
from partsight.robot.simulated import KNOWN_DESIGNS, SimulatedArm
from partsight.synthesis.gantry import MARGIN_MM, PIXELS_PER_MM, Gantry
from partsight.synthesis.studio import Design

SCENE_COUNT, MIN_ELONGATION = 15, 1.5
LEADED_DESIGNS = {
    "LED": Design("led", 0, 28),
    "resistor": Design("resistor", 1, 34),
    "capacitor": Design("electrolytic", 1, 28),
}


def compute_true_pose(mask: np.ndarray) -> tuple[float, float, float | None]:
    """Return the centroid (mm) of the filled `mask`, and its angle in degrees if it is elongated."""
    contours = cv2.findContours(mask.view(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE)[0]
    moments = cv2.moments(cv2.drawContours(np.zeros(mask.shape, np.uint8), contours, -1, 1, -1), True)
    x, y = ((moments[key] / moments["m00"] + 0.5) / PIXELS_PER_MM - MARGIN_MM for key in ("m10", "m01"))
    variances, axes = np.linalg.eigh([[moments["mu20"], moments["mu11"]], [moments["mu11"], moments["mu02"]]])
    return x, y, math.degrees(math.atan2(*axes[::-1, 1])) if variances[1] > MIN_ELONGATION**2 * variances[0] else None


def measure_errors(kit: dict[str, Design]) -> None:
    arm = SimulatedArm(Gripper(), 7, kit)
    arm.gantry = Gantry(tilt=25)
    recognizer, rng, position_errors, angle_errors = (
        Recognizer(workspace=arm.workspace),
        np.random.default_rng(7),
        [],
        [],
    )
    arm.teach_kit(recognizer)
    for _ in range(SCENE_COUNT):
        arm.place_parts(arm.mat.scatter_parts([*kit.values()] * 2, rng))
        measurements = [part.mm for part in recognizer.find(arm.capture_image()).parts]
        for label in range(1, len(arm.parts) + 1):
            x, y, angle = compute_true_pose(arm.compositor.labels == label)
            mm = min(measurements, key=lambda mm: math.dist((mm.x, mm.y), (x, y)))
            position_errors.append(math.dist((mm.x, mm.y), (x, y)))
            angle_errors += [] if angle is None else [abs((mm.angle - angle + 90) % 180 - 90)]
    for title, errors, limit in (("position, mm", position_errors, 0.5), ("angle, degrees", angle_errors, 2)):
        within, median, percentile_95 = np.mean(np.less(errors, limit)), *np.quantile(errors, [0.5, 0.95])
        print(
            f"  {title}: {within:.1%} of {len(errors)} within {limit}; "
            f"median {median:.2f}, 95% within {percentile_95:.2f}"
        )


if __name__ == "__main__":
    for title, kit in (("rigid parts", KNOWN_DESIGNS), ("parts with bent leads", LEADED_DESIGNS)):
        print(title)
        measure_errors(kit)
