"""A client for the TCP protocol of the Niryo Ned and its camera. The protocol uses meters and radians."""

import json
import math
import socket
import struct
import time
from collections.abc import Sequence
from typing import Any

import numpy as np

from partsight.errors import RobotError, format_error
from partsight.geometry.lens import Lens
from partsight.io.images import decode_image
from partsight.robot.arm import Pick
from partsight.robot.cell import Cell, NiryoConfig

_PYNIRYO_VERSION = "1.2.5"  # the reference client whose requests this module reproduces
_LENGTH_PREFIX = struct.Struct("<H")
_CONNECT_TIMEOUT_S = 5
_MAX_PAYLOAD_BYTES = 50_000_000
_APPROACH_HEIGHT_M = 0.05  # the same as in the robot's own PICK and PLACE
_POSITION_TOLERANCE_MM = 5
_FRAME_TIMEOUT_S, _FRAME_POLL_INTERVAL_S = 2, 0.02
_AXES = ("x", "y", "z", "roll", "pitch", "yaw")


def _encode_pose(pose_si: Sequence[float]) -> dict[str, Any]:
    metadata = {"version": 2, "frame": "", "length_unit": "METERS"}
    return dict(zip(_AXES, map(float, pose_si), strict=True)) | {"metadata": metadata, "obj_type": "POSE"}


def _convert_to_si(pose: Sequence[float]) -> list[float]:
    return [*(length / 1000 for length in pose[:3]), *map(math.radians, pose[3:])]


def _get_approach_pose(pose_si: Sequence[float]) -> list[float]:
    x, y, z, *orientation = pose_si
    return [x, y, z + _APPROACH_HEIGHT_M, *orientation]


class NiryoArm:
    """Any failed request closes the connection permanently, so that no command can be sent twice."""

    def __init__(self, cell: Cell, robot: NiryoConfig, spacing: tuple[float, float]) -> None:
        self._cell, self._robot, self._spacing = cell, robot, spacing
        self._description = f"the Niryo at {robot.host}"
        try:
            self._socket = socket.create_connection((robot.host, robot.port), _CONNECT_TIMEOUT_S)
        except (OSError, ValueError) as error:
            raise RobotError(
                f"{self._description} cannot be reached ({format_error(error)}); it accepts one client at a time"
            ) from error
        self._socket.settimeout(robot.timeout)
        self._stream = self._socket.makefile("rb")
        self._send_request("HANDSHAKE", _PYNIRYO_VERSION, optional=True)

    def close(self) -> None:
        self._stream.close()
        self._socket.close()

    def _read_bytes(self, count: int) -> bytes:
        if not 0 <= count <= _MAX_PAYLOAD_BYTES:
            raise ValueError(f"a payload of {count} bytes")
        if len(content := self._stream.read(count)) < count:
            raise ConnectionError("it closed the connection")
        return content

    def _send_request(self, command: str, *parameters: object, optional: bool = False) -> tuple[Any, bytes]:
        request = json.dumps({"command": command, "param_list": parameters}).encode()
        try:
            self._socket.sendall(_LENGTH_PREFIX.pack(len(request)) + request)
            reply = json.loads(self._read_bytes(_LENGTH_PREFIX.unpack(self._read_bytes(_LENGTH_PREFIX.size))[0]))
            payload = self._read_bytes(int(reply.get("payload_size", 0)))
            if reply["status"] == "OK" or (optional and "Unknown command" in reply["message"]):
                return reply.get("list_ret_param"), payload
            problem = f"refused {command}: {reply['message']}"
        except TimeoutError:
            problem = f"did not answer {command} within {self._robot.timeout:g} s; it may still be moving"
        except OSError as error:
            problem = f"disconnected during {command} ({format_error(error)}); check the gripper before restarting"
        except (ValueError, KeyError, TypeError, AttributeError, OverflowError, RecursionError) as error:
            problem = f"sent an invalid reply to {command} ({format_error(error)})"
        self.close()
        raise RobotError(f"{self._description} {problem}")

    def _parse_numbers(self, values: Any, count: int, field_name: str) -> list[float]:
        try:
            numbers = np.array(values, float).reshape(count)
        except ValueError, TypeError:
            numbers = np.array([math.nan])
        if not np.isfinite(numbers).all():
            raise RobotError(f"{self._description} sent an invalid {field_name}")
        return numbers.tolist()

    def _request_jpeg(self) -> bytes:
        return self._send_request("GET_IMAGE_COMPRESSED")[1]

    def capture_image(self) -> np.ndarray:
        """Return a frame that is newer than this call. A stopped camera repeats its last frame byte for byte."""
        previous_jpeg = self._request_jpeg()
        timeout = min(_FRAME_TIMEOUT_S, self._robot.timeout)
        deadline = time.monotonic() + timeout
        while (jpeg := self._request_jpeg()) == previous_jpeg:
            if time.monotonic() > deadline:
                raise RobotError(
                    f"{self._description} sent the same frame for {timeout:g} s, so its camera has stopped"
                )
            time.sleep(_FRAME_POLL_INTERVAL_S)
        return decode_image(jpeg, f"the image from {self._description}")

    def read_lens(self) -> Lens:
        """Return the physical lens. Current firmware sends undistorted frames; see `select_lens_model`."""
        values = self._send_request("GET_CAMERA_INTRINSICS")[0]
        matrix, distortion = values if isinstance(values, list) and len(values) == 2 else (None, None)
        fx, _, x, _, fy, y, *_ = self._parse_numbers(matrix, 9, "camera matrix")
        if min(fx, fy) <= 0:
            raise RobotError(
                f"{self._description} has no calibration for its camera; give the cell a workspace with a lens"
            )
        return Lens(((fx, 0, x), (0, fy, y), (0, 0, 1)), tuple(self._parse_numbers(distortion, -1, "distortion")[:14]))

    def _request_target_pose(self, x: float, y: float, yaw: float) -> list[float]:
        relative_pose = self._cell.grasp_height / 1000, x / self._spacing[0], y / self._spacing[1], math.radians(yaw)
        return self._parse_numbers(
            self._send_request("GET_TARGET_POSE_FROM_REL", self._robot.workspace, *relative_pose)[0], 6, "pose"
        )

    def _require_no_collision(self) -> None:
        if self._send_request("GET_COLLISION_DETECTED", optional=True)[0] in ([True], ["True"], ["TRUE"]):
            raise RobotError(
                f"{self._description} detected a collision, and refuses to move until that is cleared; "
                "check the arm and the workspace, then run: partsight sort CELL.toml --clear-collision"
            )

    def clear_collision(self) -> None:
        """Reset the robot's collision flag. Only an operator who has checked the cell may request this."""
        self._send_request("CLEAR_COLLISION_DETECTED")

    def _move_to_pose(self, pose_si: Sequence[float], target_name: str) -> None:
        """Move and verify the position, because the robot also replies OK to a rejected or aborted move.

        The orientation is not compared: GET_POSE and MOVE use different conventions for it.
        """
        self._send_request("MOVE", _encode_pose(pose_si), "FALSE")
        self._require_no_collision()
        actual_pose = self._parse_numbers(self._send_request("GET_POSE")[0], 6, "pose")
        if (error_mm := 1000 * math.dist(actual_pose[:3], pose_si[:3])) > _POSITION_TOLERANCE_MM:
            raise RobotError(
                f"{self._description} rejected or aborted the move to {target_name}, and is {error_mm:.0f} mm from it; "
                "check that the pose is reachable, and whether the tool holds a part"
            )

    def initialize_arm(self) -> None:
        self._request_target_pose(0, 0, 0)  # validates the workspace name before any motion
        self._require_no_collision()
        self._send_request("CALIBRATE", "AUTO")
        self._send_request("UPDATE_TOOL")

    def move_to_observation_pose(self) -> None:
        self._move_to_pose(_convert_to_si(self._robot.look_pose), "look_pose")

    def execute_pick(self, pick: Pick) -> None:
        """Pick and place in separate moves. The robot's own PICK and PLACE actuate the tool after a rejected move."""
        grasp_pose = self._request_target_pose(pick.x, pick.y, pick.yaw)
        bin_pose, bin_name = _convert_to_si(self._cell.bins[pick.name]), f"the bin for {pick.name}"
        self._move_to_pose(_get_approach_pose(grasp_pose), "the pose above the part")
        self._send_request("RELEASE_WITH_TOOL")
        self._move_to_pose(grasp_pose, "the part")
        self._send_request("GRASP_WITH_TOOL")
        self._move_to_pose(_get_approach_pose(grasp_pose), "the pose above the part")
        self._move_to_pose(_get_approach_pose(bin_pose), f"the pose above {bin_name}")
        self._move_to_pose(bin_pose, bin_name)
        self._send_request("RELEASE_WITH_TOOL")
        self._move_to_pose(_get_approach_pose(bin_pose), f"the pose above {bin_name}")
