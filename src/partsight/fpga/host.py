"""Decodes the core's packets into scenes.

A packet consists of 32-bit words: the class index, with `PacketFlags` from bit 16; the centroid's x and, from bit
16, its y; the sector of the longest radius and, from bit 8, its length; a signed score for each class; and the
180 radii, as fractions of the longest.
"""

import math
import os
from collections.abc import Sequence
from enum import IntFlag
from pathlib import Path
from typing import Annotated, Self

import cv2
import numpy as np
from pydantic import Field

from partsight.classification.gallery_classifier import MIN_CONFIDENCE
from partsight.classification.onnx_classifier import is_blank_class
from partsight.errors import HardwareError
from partsight.geometry.pose import estimate_pose
from partsight.geometry.pyramid import ImagePyramid
from partsight.geometry.radii import SECTOR_COUNT
from partsight.geometry.shape import fit_ellipse
from partsight.io.validation import StrictModel, read_validated_file
from partsight.results import Part, Scene
from partsight.workspace import Workspace

CORE_MODULE = "partsight_core"
FRONT_END_MODULE = "partsight_front_end"
NETWORK_MODULE = "partsight_network"
MANIFEST_FILENAME = "core.json"
HEADER_WORDS = 3
CENTER_BITS = 4  # fractional bits of the centroid
GUARD_BITS = 2  # additional fractional bits of a length
CORDIC_STAGES = 12
_CORDIC_GAIN = math.prod(math.hypot(1, 2.0**-stage) for stage in range(CORDIC_STAGES))
LENGTH_UNITS_PER_PIXEL = 2 ** (CENTER_BITS + GUARD_BITS) * _CORDIC_GAIN
MAX_FRAME_SIDE = 2047
_MIN_RADIUS_PX = 15  # below this, most sectors contain no outline pixel


class PacketFlags(IntFlag):
    EMPTY = 1
    CUT_OFF = 2
    SEVERAL = 4
    CROWDED = 8


_FLAG_WARNINGS = {
    PacketFlags.CUT_OFF: "The part is cut by the edge of the frame. Move it inwards, or check the threshold.",
    PacketFlags.SEVERAL: "The frame shows several objects, and the core names one part at a time.",
    PacketFlags.CROWDED: "The outline is too long for the core. Check the threshold, and use a plain background.",
}


class Core(StrictModel):
    """The parameters of a generated core that a host needs: the schema of `core.json`."""

    names: Annotated[list[str], Field(min_length=2)]
    width: Annotated[int, Field(gt=0, le=MAX_FRAME_SIDE)]
    height: Annotated[int, Field(gt=0, le=MAX_FRAME_SIDE)]
    score_scale: float
    radius_bits: Annotated[int, Field(ge=0, le=16)]  # fractional bits

    @classmethod
    def load(cls, directory: str | os.PathLike[str]) -> Self:
        """Read `core.json` from the output directory of `partsight fpga`."""
        return read_validated_file(Path(directory) / MANIFEST_FILENAME, cls, "description of a core")

    def scene(self, packet: bytes | Sequence[int], workspace: Workspace | None = None) -> Scene:
        """Decode `packet`, given as 32-bit words or their little-endian bytes.

        A `workspace` must be calibrated from measured points. A part whose packet causes a warning gets no name.
        """
        content = packet if isinstance(packet, bytes) else np.array(packet, np.int64).astype("<u4").tobytes()
        if len(content) != (expected_size := 4 * (HEADER_WORDS + len(self.names) + SECTOR_COUNT)):
            raise HardwareError(f"a packet of this core has {expected_size} bytes, not {len(content)}")
        words = np.frombuffer(content, "<i4")
        flags = PacketFlags(int(words[0]) >> 16 & 15)
        start_sector, max_radius = int(words[2]) % 256, (int(words[2]) >> 8) / LENGTH_UNITS_PER_PIXEL
        logits = words[HEADER_WORDS:-SECTOR_COUNT] * self.score_scale
        exponentials = np.exp(logits - logits.max())
        probabilities = exponentials / exponentials.sum()
        name, confidence = self.names[probabilities.argmax()], float(probabilities.max())
        warnings = [warning for flag, warning in _FLAG_WARNINGS.items() if flag in flags]
        if PacketFlags.EMPTY in flags or (is_blank_class(name) and not warnings):
            return Scene(None, self.width, self.height)
        if max_radius < _MIN_RADIUS_PX:
            warnings.append("The part is too small in the frame. Move the camera nearer.")

        center = np.frombuffer(content, "<u2", 2, 4) / 2**CENTER_BITS
        angles = (start_sector + np.arange(SECTOR_COUNT) + 0.5) * (2 * np.pi / SECTOR_COUNT)
        directions = np.column_stack([np.cos(angles), np.sin(angles)])
        offsets = directions * words[-SECTOR_COUNT:, None] * max_radius / 2**self.radius_bits
        outline = (center + offsets).clip(0, (self.width, self.height))
        left, top = map(round, outline.min(axis=0))
        right, bottom = map(round, outline.max(axis=0))
        angle = math.degrees(fit_ellipse(cv2.moments(offsets.astype(np.float32)))[2])
        accepted_name = None if warnings or confidence < MIN_CONFIDENCE else name
        mm = None
        if workspace:
            blank_image = ImagePyramid(np.zeros((self.height, self.width, 3), np.uint8))
            plane = workspace.locate_plane(blank_image)
            mm = estimate_pose(blank_image, plane, outline, plane.get_given_height(accepted_name))
        part = Part(
            accepted_name,
            round(confidence, 3),
            (left, top, right - left, bottom - top),
            outline.round(1).tolist(),
            (round(float(center[0]), 1), round(float(center[1]), 1)),
            round(angle % 180, 1) % 180,
            cut_off=PacketFlags.CUT_OFF in flags,
            mm=mm,
            probabilities=tuple(
                sorted(zip(self.names, probabilities.tolist(), strict=True), key=lambda pair: -pair[1])
            ),
        )
        return Scene(None, self.width, self.height, [part], warnings)
