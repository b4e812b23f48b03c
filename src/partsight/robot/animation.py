"""Renders a simulated sorting run as an animated GIF: the workspace from above, next to its bins."""

from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np
from PIL import Image, ImageDraw

from partsight.io.outputs import save_drawing
from partsight.robot.arm import Pick
from partsight.robot.simulated import SimulatedArm
from partsight.synthesis.gantry import PIXELS_PER_MM
from partsight.visualization.style import BACKGROUND_COLOR, MUTED_TEXT_COLOR, TEXT_COLOR, get_class_color, select_font

_SCALE, _PANEL_WIDTH_PX = 0.5, 220
_MOVE_FRAME_COUNT, _FRAME_MS, _HOLD_MS = 5, 60, 420
_LINK_COLOR, _JOINT_COLOR = (70, 76, 88), (255, 170, 40)


class Animation:
    def __init__(self, arm: SimulatedArm, names: Sequence[str]) -> None:
        self._arm, self._names = arm, list(names)
        self._frames: list[tuple[Image.Image, int]] = []
        self._background = self._render_background()
        self._tool_position = self._base_position = np.array([self._background.height, 24.0])

    def _get_bin_position(self, name: str) -> np.ndarray:
        return np.array([self._arm.compositor.labels.shape[1] * _SCALE + 24, 96 + 46 * self._names.index(name)])

    def _render_background(self) -> Image.Image:
        mat = cv2.resize(
            cv2.convertScaleAbs(self._arm.compositor.pixels), None, fx=_SCALE, fy=_SCALE, interpolation=cv2.INTER_AREA
        )
        image = Image.new("RGB", (mat.shape[1] + _PANEL_WIDTH_PX, len(mat)), BACKGROUND_COLOR)
        image.paste(Image.fromarray(mat))
        draw = ImageDraw.Draw(image)
        draw.text((mat.shape[1] + 44, 26), "simulated robot", MUTED_TEXT_COLOR, select_font("", 16), "lm")
        for index, name in enumerate(self._names):
            x, y = self._get_bin_position(name)
            draw.rounded_rectangle(
                (x - 14, y - 18, x + _PANEL_WIDTH_PX - 34, y + 18), 8, outline=get_class_color(index), width=2
            )
            draw.text((x + 18, y), name, TEXT_COLOR, select_font(name, 16), "lm")
            draw.text(
                (x + _PANEL_WIDTH_PX - 46, y), str(len(self._arm.bins[name])), TEXT_COLOR, select_font("", 18), "rm"
            )
        return image

    def _add_frame(self, background: Image.Image, pick: Pick, duration_ms: int, caption: str = "") -> None:
        frame = background.copy()
        draw, base_to_tip = ImageDraw.Draw(frame), self._tool_position - self._base_position
        bend = np.sqrt(max(400**2 / max(base_to_tip @ base_to_tip, 1) - 0.25, 0)).clip(0, 0.35)
        elbow = self._base_position + base_to_tip / 2 + base_to_tip[::-1] * (-1, 1) * bend
        closing_axis = np.array([np.cos(np.radians(pick.yaw)), np.sin(np.radians(pick.yaw))]) * PIXELS_PER_MM * _SCALE
        wrist = (
            self._tool_position
            - (self._tool_position - elbow) / max(np.linalg.norm(self._tool_position - elbow), 1) * 30
        )
        draw.line([*self._base_position, *elbow, *wrist], _LINK_COLOR, 12, "curve")
        for joint in (self._base_position, elbow, wrist):
            draw.circle(tuple(joint), 9, _JOINT_COLOR, _LINK_COLOR, 3)
        if pick.opening is None:
            draw.circle(tuple(self._tool_position), 7, None, _JOINT_COLOR, 3)
        for side in (1, -1) if pick.opening else ():
            jaw, half_finger = (
                self._tool_position + side * closing_axis * ((pick.opening or 0) / 2 + 1),
                closing_axis[::-1] * (-4, 4),
            )
            draw.line([*wrist, *jaw], _LINK_COLOR, 2)
            draw.line([*jaw - half_finger, *jaw + half_finger], _JOINT_COLOR, 5)
        draw.text((frame.height / 2, frame.height - 22), caption, BACKGROUND_COLOR, select_font(caption, 18), "mm")
        self._frames.append((frame.quantize(128, Image.Quantize.FASTOCTREE), duration_ms))

    def _animate_move(self, background: Image.Image, pick: Pick, target: np.ndarray) -> None:
        for position in np.linspace(self._tool_position, target, _MOVE_FRAME_COUNT + 1)[1:]:
            self._tool_position = position
            self._add_frame(background, pick, _FRAME_MS)

    def add_pick(self, pick: Pick) -> None:
        """Append the frames of `pick`. Call this after the arm has executed it."""
        self._animate_move(self._background, pick, self._arm.mat.convert_to_pixels((pick.x, pick.y)) * _SCALE)
        self._add_frame(
            self._background, pick, _HOLD_MS, f"{pick.name} ({pick.confidence:.0%}) at {pick.x:.0f}, {pick.y:.0f} mm"
        )
        self._background = self._render_background()
        self._animate_move(self._background, pick, self._get_bin_position(pick.name))

    def save(self, path: Path) -> None:
        frames, durations = zip(*self._frames, (self._background, 2500), strict=True)
        save_drawing(frames[0], path, format="GIF", save_all=True, append_images=frames[1:], duration=durations, loop=0)
