"""A controller that is commanded over MQTT."""

import threading
from contextlib import closing
from pathlib import Path

import pytest
from robot_cell import KIT, REMOTE_CELL, start_controller
from servers import MockStream, encode_jpeg, receive_json

from partsight import PartsightError
from partsight.robot.arm import Pick
from partsight.robot.cell import CalibrationPoint, Cell
from partsight.robot.remote import RemoteArm, fit_robot_transform


def test_an_mqtt_controller_gets_picks_in_its_own_coordinates(arm, run_cli, mosquitto):
    def pick(command):
        arm.execute_pick(
            Pick(command["name"], 1, command["y"] + 100, command["x"] - 300, 90 - command["yaw"], command["opening"])
        )
        stream.jpeg = encode_jpeg(arm.capture_image())
        return {"status": "done"}

    commands = start_controller(mosquitto, pick)
    with MockStream(arm.capture_image()) as stream:
        Path("cell.toml").write_text(REMOTE_CELL.format(camera=stream.url, url=mosquitto.url))
        run_cli("sort", "cell.toml")
    assert [command["command"] for command in commands] == ["ping", "clear", "pick", "clear"]
    assert (arm.bins, commands[2]["z"], commands[2]["bin"]) == ({"nut": [KIT["nut"]]}, 12, [0, 500, 80])
    _, messages = mosquitto.subscribe_to_topic("robot/#")
    assert (receive_json(messages), messages.qsize()) == ({"online": False}, 0)  # no command is retained


@pytest.mark.parametrize("message", ["refused pick: too far", "did not answer pick"])
def test_refusal_or_broker_restart_raises_without_a_retry(arm, mosquitto, message):
    def restart(_order):
        threading.Thread(target=lambda: (mosquitto.stop(), mosquitto.start())).start()

    commands = start_controller(
        mosquitto, restart if "answer" in message else lambda _: {"status": "refused", "message": "too far"}
    )
    Path("cell.toml").write_text(REMOTE_CELL.format(camera=0, url=mosquitto.url))
    cell = Cell.load(Path("cell.toml"))
    with closing(RemoteArm(cell, cell.robot)) as remote:
        with pytest.raises(PartsightError, match=message):
            remote.execute_pick(Pick("nut", 1, 10, 10, 0, 20))
        remote.move_to_observation_pose()
    assert [command["command"] for command in commands] == ["pick", "clear"]


@pytest.mark.parametrize(
    ("third_point", "message"), [((200, 0), "one line"), ((0, 120), "differ between robot and workspace")]
)
def test_invalid_calibration_points_are_rejected(third_point, message):
    pairs = [((0, 0), (0, 0, 0)), ((100, 0), (100, 0, 0)), (third_point, (0, 100, 0))]
    with pytest.raises(PartsightError, match=message):
        fit_robot_transform(
            [CalibrationPoint(workspace=workspace_point, robot=robot) for workspace_point, robot in pairs]
        )


def test_a_belt_pick_carries_its_time_and_velocity_in_robot_coordinates(arm, mosquitto):
    commands = start_controller(mosquitto, lambda _: {"status": "done"})
    Path("cell.toml").write_text(REMOTE_CELL.format(camera=0, url=mosquitto.url))
    cell = Cell.load(Path("cell.toml"))
    with closing(RemoteArm(cell, cell.robot)) as remote:
        remote.execute_pick(Pick("nut", 1, 10, 10, 0, 20, time=1800000000.25, velocity=(100, 0)))
        remote.execute_pick(Pick("nut", 1, 10, 10, 0, 20))
    assert [commands[0][key] for key in ("time", "expires", "velocity")] == [1800000000.25, 1800000000.25, [0, 100, 0]]
    assert not {"time", "velocity"} & set(commands[1])
