"""The schema of the cell file, which `docs/robots.md` describes. Lengths are millimeters and angles are degrees."""

from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    BeforeValidator,
    ConfigDict,
    Field,
    NonNegativeFloat,
    PositiveFloat,
    field_validator,
    model_validator,
)

from partsight.geometry.lens import Vector3
from partsight.geometry.plane import Point
from partsight.io.validation import StrictModel, read_validated_file
from partsight.live.sources import is_live_source
from partsight.utils.names import fold_name, normalize_text
from partsight.workspace.model import Corners

DEFAULT_PICK_CONFIDENCE = 0.99
ROBOT_CAMERA = "robot"

Pose = tuple[float, float, float, float, float, float]
Timeout = Annotated[float, Field(gt=0, le=3600)]


class Gripper(StrictModel):
    kind: Literal["gripper"] = "gripper"
    max_opening: PositiveFloat = 27
    finger_width: PositiveFloat = 8
    finger_thickness: PositiveFloat = 3
    clearance: NonNegativeFloat = 1
    opens_fully: bool = False


class Suction(StrictModel):
    kind: Literal["suction"]
    diameter: PositiveFloat
    clearance: NonNegativeFloat = 1


class SimulatedConfig(StrictModel):
    kind: Literal["simulated"] = "simulated"
    parts: Annotated[int, Field(ge=1, le=22)] = 16
    seed: Annotated[int, Field(ge=0)] = 0


class NiryoConfig(StrictModel):
    kind: Literal["niryo"]
    host: str
    port: Annotated[int, Field(ge=1, le=65535)] = 40001
    workspace: str  # the workspace's name on the robot
    spacing: tuple[PositiveFloat, PositiveFloat] | None = None  # of the ring markers; replaces a workspace file
    look_pose: Pose
    timeout: Timeout = 60


class CalibrationPoint(StrictModel):
    workspace: Point
    robot: Vector3


class RemoteConfig(StrictModel):
    kind: Literal["mqtt"]
    url: str = Field(repr=False)
    ca: Path | None = None
    touched: Annotated[list[CalibrationPoint], Field(min_length=3)]
    timeout: Timeout = 60


class BeltConfig(StrictModel):
    lead_time: Annotated[float, Field(gt=0, le=30)]  # seconds from a command to its grasp
    camera_latency: Annotated[float, Field(ge=0, le=5)]  # seconds from a frame's exposure to its arrival


def _normalize_kind(fields: Any) -> Any:
    if not isinstance(fields, dict):
        return fields
    return {key.lower(): str(value).lower() if key.lower() == "kind" else value for key, value in fields.items()}


class Cell(StrictModel):
    model_config = ConfigDict(hide_input_in_errors=True)  # camera and broker URLs may contain credentials

    robot: Annotated[
        SimulatedConfig | NiryoConfig | RemoteConfig, Field(discriminator="kind"), BeforeValidator(_normalize_kind)
    ] = SimulatedConfig()
    tool: Annotated[Gripper | Suction, Field(discriminator="kind"), BeforeValidator(_normalize_kind)] = Gripper()
    belt: BeltConfig | None = None
    catalog: Path | None = None
    workspace: Path | None = None
    camera: Annotated[str, Field(min_length=1, coerce_numbers_to_str=True)] | None = Field(default=None, repr=False)
    grasp_height: Annotated[float, Field(ge=0, le=500)] = 0
    reach: Corners | None = None
    bins: dict[str, Annotated[tuple[float, ...], Field(min_length=3, max_length=6)]] = Field(default_factory=dict)
    confidence: Annotated[float, Field(ge=0.6, le=1)] = DEFAULT_PICK_CONFIDENCE
    tries: Annotated[int, Field(ge=1, le=20)] = 3
    patience: Timeout = 10

    @field_validator("camera")
    @classmethod
    def _normalize_camera(cls, camera: str | None) -> str | None:
        return ROBOT_CAMERA if camera and fold_name(camera) == ROBOT_CAMERA else camera

    @field_validator("bins")
    @classmethod
    def _normalize_bin_names(cls, bins: dict[str, tuple[float, ...]]) -> dict[str, tuple[float, ...]]:
        return {normalize_text(name): pose for name, pose in bins.items()}

    @model_validator(mode="after")
    def _validate_required_keys(self) -> Self:
        if isinstance(self.robot, SimulatedConfig):
            if self.camera or self.workspace or self.catalog:
                raise ValueError("the simulated robot has its own camera, workspace and catalog; add a [robot]")
            return self
        # Keys that determine where a real arm moves have no safe default.
        missing = [key for key in ("camera", "tool", "grasp_height", "bins") if key not in self.model_fields_set]
        if not (self.workspace or (isinstance(self.robot, NiryoConfig) and self.robot.spacing)):
            missing.append("workspace")
        if self.belt and not self.reach:
            missing.append("reach")
        if self.belt and isinstance(self.robot, NiryoConfig):
            raise ValueError("a Niryo cannot grasp at a given time, so a [belt] needs a robot of kind mqtt")
        if missing or not self.bins:
            raise ValueError(f"a real robot needs {', '.join(missing or ['a bin'])}")
        if self.camera == ROBOT_CAMERA and not isinstance(self.robot, NiryoConfig):
            raise ValueError('only a Niryo has camera = "robot"')
        if isinstance(self.robot, NiryoConfig) and any(len(pose) != 6 for pose in self.bins.values()):
            raise ValueError("each bin of a Niryo must be [x, y, z, roll, pitch, yaw]")
        return self

    @classmethod
    def load(cls, path: Path) -> Self:
        """Read a cell file. Relative paths in it are resolved against its directory."""
        cell = read_validated_file(path, cls, "cell file", is_toml=True)
        overrides: dict[str, Any] = {
            key: path.parent / relative_path
            for key in ("catalog", "workspace")
            if (relative_path := getattr(cell, key))
        }
        if cell.camera and cell.camera != ROBOT_CAMERA and not is_live_source(cell.camera):
            overrides["camera"] = str(path.parent / cell.camera)
        if isinstance(cell.robot, RemoteConfig) and cell.robot.ca:
            overrides["robot"] = cell.robot.model_copy(update={"ca": path.parent / cell.robot.ca})
        if isinstance(cell.robot, NiryoConfig) and isinstance(
            cell.tool, Gripper
        ):  # the opening of its gripper cannot be set
            overrides["tool"] = cell.tool.model_copy(update={"opens_fully": True})
        return cell.model_copy(update=overrides)
