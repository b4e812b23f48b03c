"""The kit and the cell files that the robot tests share, and a mock Niryo over the simulated arm."""

import json
import math

import numpy as np
from servers import MockNiryo, encode_jpeg

from partsight.robot.arm import Pick
from partsight.robot.simulated import KNOWN_DESIGNS
from partsight.synthesis import kinds
from partsight.synthesis.gantry import Gantry, PlacedPart

KIT = {name: KNOWN_DESIGNS[name] for name in ("wood screw", "nut", "M6 washer", "chip")}


NIRYO_CELL = """
catalog = "cell.catalog"
camera = "robot"
grasp_height = 2
tool = {{kind = "Gripper"}}
[robot]
kind = "niryo"
host = "127.0.0.1"
port = {port}
workspace = "mat"
spacing = [194, 194]
look_pose = [180, 0, 350, 0, 90, 0]
timeout = {timeout}
[bins]
nut = [0, 200, 100, 0, 90, 90]
"""


REMOTE_CELL = """
catalog = "cell.catalog"
workspace = "cell.workspace"
camera = "{camera}"
grasp_height = 2
tool = {{kind = "gripper"}}
bins = {{nut = [0, 500, 80]}}
[robot]
kind = "mqtt"
url = "{url}"
timeout = 4
touched = [
  {{workspace = [0, 0], robot = [300, -100, 10]}},
  {{workspace = [194, 0], robot = [300, 94, 10]}},
  {{workspace = [0, 194], robot = [494, -100, 10]}},
]
"""


def create_placement(design, x, y, angle=0):
    design = KIT.get(design, design)
    return PlacedPart(design, x, y, angle, kinds.build_sprite(design.kind, design.seed))


class SimulatedNiryo(MockNiryo):
    """The behavior of current firmware, over a `SimulatedArm`. Robot coordinates are the mat's, in meters.

    Frames are undistorted unless `k1` is given, but the reported k1 is always -0.41. A move for which
    `is_rejected(position_mm)` holds is answered OK. After a move for which `is_collision(position_mm)` holds, all moves
    are rejected until the flag is cleared.
    """

    def __init__(self, arm, k1=0, **handlers):
        self.arm, self.pose, self.has_collision = arm, [0.1, 0, 0.2, 0, 0, 0], False
        self.is_rejected = self.is_collision = lambda _: False
        self.tool_events = []
        arm.gantry = Gantry(tilt=15, k1=k1)
        arm.place_parts(arm.parts)
        default_handlers = {
            "GET_IMAGE_COMPRESSED": lambda: encode_jpeg(arm.capture_image()),
            "GET_CAMERA_INTRINSICS": lambda: [np.ravel(arm.gantry.camera_matrix).tolist(), [-0.41, 0, 0, 0, 0]],
            "GET_TARGET_POSE_FROM_REL": lambda _name, z, x, y, yaw: [x * 0.194, y * 0.194, z, 0, 1.57, yaw],
            "GET_POSE": lambda: self.pose,
            "GET_COLLISION_DETECTED": lambda: [str(self.has_collision)],
            "CLEAR_COLLISION_DETECTED": lambda: setattr(self, "has_collision", False),
            "MOVE": self._move_arm,
            "GRASP_WITH_TOOL": self._grasp_part,
            "RELEASE_WITH_TOOL": lambda: self._record_tool_event("release"),
        }
        super().__init__(**default_handlers | handlers)

    def _move_arm(self, pose, _linear):
        position_mm = tuple(round(1000 * pose[axis]) for axis in "xyz")
        if not (self.has_collision or self.is_rejected(position_mm)):
            self.pose = [pose[axis] for axis in ("x", "y", "z", "roll", "pitch", "yaw")]
            self.has_collision = self.is_collision(position_mm)

    def _record_tool_event(self, action):
        self.tool_events.append((action, round(1000 * self.pose[2])))

    def _grasp_part(self):
        self._record_tool_event("grasp")
        x, y, _, _, _, yaw = self.pose
        self.arm.execute_pick(Pick("nut", 1, 1000 * x, 1000 * y, math.degrees(yaw), 27))


def start_controller(mosquitto, on_pick):
    """Start a mock controller in a thread, and return the list of the commands that it receives."""
    (client, _), commands = mosquitto.subscribe_to_topic("robot/command"), []

    def handle_command(_client, _data, message):
        commands.append(command := json.loads(message.payload))
        client.publish("cell/robot/reply", json.dumps({"id": command["id"], "status": "accepted"}))
        if reply := on_pick(command) if command["command"] == "pick" else {"status": "done"}:
            client.publish("cell/robot/reply", json.dumps({"id": command["id"], **reply}))

    client.on_message = handle_command
    return commands
