"""A robot controller that is commanded over MQTT, such as a KUKA client program. See `docs/robots.md`."""

import json
import math
import queue
import time
import uuid
from typing import Any

import numpy as np

from partsight.errors import RobotError
from partsight.live.broker import Broker
from partsight.robot.arm import Pick
from partsight.robot.cell import CalibrationPoint, Cell, RemoteConfig

_ACCEPT_TIMEOUT_S = 5
_MAX_RESIDUAL_MM, _MAX_SCALE_ERROR = 2.0, 0.03


def fit_robot_transform(points: list[CalibrationPoint]) -> np.ndarray:
    """Return the (3, 3) affine transform from workspace (x, y, 1) to robot (x, y, z), in millimeters."""
    workspace_points = np.array([(*point.workspace, 1) for point in points])
    robot_points = np.array([point.robot for point in points])
    major_spread, minor_spread = np.linalg.svd(
        workspace_points[:, :2] - workspace_points[:, :2].mean(axis=0), compute_uv=False
    )
    if minor_spread <= 0.05 * major_spread:
        raise RobotError("the touched points lie on one line; touch three or more that span the workspace")
    matrix = np.linalg.lstsq(workspace_points, robot_points)[0].T
    scale_error = np.abs(np.linalg.svd(matrix[:, :2], compute_uv=False) - 1).max()
    max_residual = np.linalg.norm(workspace_points @ matrix.T - robot_points, axis=1).max()
    if scale_error > _MAX_SCALE_ERROR or max_residual > _MAX_RESIDUAL_MM:
        raise RobotError(
            f"the touched points differ between robot and workspace (scale error {scale_error:.0%}, residual "
            f"{max_residual:.1f} mm); check that both are millimeters and in the same order"
        )
    return matrix


class RemoteArm:
    def __init__(self, cell: Cell, robot: RemoteConfig) -> None:
        self._cell, self._robot, self._matrix = cell, robot, fit_robot_transform(robot.touched)
        self._broker = Broker(robot.url, "robot/reply", status="robot/status", ca_path=robot.ca)

    def close(self) -> None:
        self._broker.close()

    def _wait_for_reply(self, command_id: str, deadline: float) -> dict[str, Any] | None:
        while (remaining_s := deadline - time.monotonic()) > 0:
            try:
                reply = json.loads(self._broker.inbox.get(timeout=remaining_s))
            except queue.Empty, ValueError, RecursionError:
                continue
            if isinstance(reply, dict) and reply.get("id") == command_id:
                return reply
        return None

    def _execute_command(self, command: str, **fields: object) -> None:
        """Send `command` once and wait until it is done. Never retry: without a reply, the robot may be moving."""
        command_id, timeout = uuid.uuid4().hex, min(_ACCEPT_TIMEOUT_S, self._robot.timeout)
        message = {"id": command_id, "command": command, "expires": round(time.time() + timeout, 1), **fields}
        if not self._broker.send("robot/command", message):
            raise RobotError(f"the broker at {self._broker.redacted_url} is disconnected, so {command} was not sent")
        start_time = time.monotonic()
        while reply := self._wait_for_reply(command_id, start_time + timeout):
            if reply.get("status") == "done":
                return
            if reply.get("status") != "accepted":
                raise RobotError(f"the robot refused {command}: {reply.get('message') or reply.get('status')}")
            timeout = self._robot.timeout
        raise RobotError(f"the robot did not answer {command} within {timeout:g} s; it may still be moving")

    def initialize_arm(self) -> None:
        self._execute_command("ping")

    def move_to_observation_pose(self) -> None:
        self._broker.connected.wait(_ACCEPT_TIMEOUT_S)
        self._execute_command("clear")

    def execute_pick(self, pick: Pick) -> None:
        x, y, z = (self._matrix @ (pick.x, pick.y, 1) + (0, 0, self._cell.grasp_height)).round(2).tolist()
        dx, dy, _ = self._matrix @ (math.cos(math.radians(pick.yaw)), math.sin(math.radians(pick.yaw)), 0)
        yaw = round((math.degrees(math.atan2(dy, dx)) + 90) % 180 - 90, 1)
        fields: dict[str, object] = {}
        if pick.velocity:
            velocity = (self._matrix[:, :2] @ pick.velocity).round(2).tolist()
            fields = {"time": pick.time, "expires": pick.time, "velocity": velocity}
        self._execute_command(
            "pick",
            name=pick.name,
            x=x,
            y=y,
            z=z,
            yaw=yaw,
            opening=pick.opening,
            bin=self._cell.bins[pick.name],
            **fields,
        )
