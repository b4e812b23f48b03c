"""Opens the devices and files of a cell, and validates everything possible before the robot moves."""

import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np

from partsight.errors import CatalogError, MarkersError, RobotError, WorkspaceError
from partsight.geometry.lens import Lens
from partsight.geometry.pyramid import ImagePyramid
from partsight.io.images import read_image
from partsight.live.sources import CameraSource, is_live_source, open_source, validate_source_file
from partsight.recognizer import Recognizer
from partsight.robot.arm import Arm
from partsight.robot.belt_sorter import BeltSorter
from partsight.robot.cell import ROBOT_CAMERA, BeltConfig, Cell, NiryoConfig, RemoteConfig, SimulatedConfig
from partsight.robot.niryo import NiryoArm
from partsight.robot.planning import require_usable_plane
from partsight.robot.simulated import KNOWN_DESIGNS, SimulatedArm
from partsight.robot.simulated_belt import REACH, SimulatedBelt
from partsight.robot.sorter import CaptureFunction, Sorter
from partsight.utils.progress import ProgressWrapper, ignore_progress
from partsight.workspace.model import Markers, Workspace
from partsight.workspace.rings import select_lens_model


class SortingSystem(NamedTuple):
    sorter: Sorter | BeltSorter
    arm: Arm


def _validate_bins(cell: Cell, recognizer: Recognizer) -> None:
    for name in cell.bins:
        try:
            recognizer.catalog.get_part(name)
        except CatalogError as error:
            raise CatalogError(f"there is a bin for a name that is not taught: {error}") from error


def _open_simulated_system(
    cell: Cell, robot: SimulatedConfig, stack: ExitStack, progress: ProgressWrapper
) -> SortingSystem:
    arm = SimulatedArm(cell.tool, robot.seed)
    if cell.belt:
        arm = SimulatedBelt(cell.tool, robot.seed, camera_latency=cell.belt.camera_latency)
    recognizer = stack.enter_context(Recognizer(workspace=arm.workspace))
    arm.teach_kit(recognizer, progress)
    cell = cell.model_copy(update={"bins": cell.bins or dict.fromkeys(KNOWN_DESIGNS, (0, 0, 0))})
    _validate_bins(cell, recognizer)
    if cell.belt and isinstance(arm, SimulatedBelt):
        arm.load_belt(robot.parts)
        belt_cell = cell.model_copy(update={"reach": cell.reach or REACH})
        return SortingSystem(BeltSorter(belt_cell, cell.belt, recognizer, arm.generate_frames(), arm.get_time), arm)
    arm.fill_tray(robot.parts)
    return SortingSystem(Sorter(cell, recognizer, arm.capture_image, frame_interval_s=0), arm)


def _load_workspace(cell: Cell) -> Workspace:
    if isinstance(cell.robot, NiryoConfig) and cell.robot.spacing and not cell.workspace:
        return Workspace(markers=Markers(kind="rings", spacing=cell.robot.spacing))
    workspace = Workspace.load(cell.workspace or "")
    if isinstance(cell.robot, NiryoConfig) and not (workspace.markers and workspace.markers.kind == "rings"):
        raise WorkspaceError(f"{cell.workspace}: a Niryo picks between its ring markers; calibrate with --markers")
    if not (workspace.markers or workspace.reference or cell.belt):
        raise WorkspaceError(f"{cell.workspace}: cannot detect a moved camera; calibrate again with a photo")
    return workspace


def _open_remote_arm(cell: Cell, robot: RemoteConfig, stack: ExitStack) -> Arm:
    from partsight.robot.remote import RemoteArm

    return stack.enter_context(closing(RemoteArm(cell, robot)))


def _open_belt_system(cell: Cell, belt: BeltConfig, recognizer: Recognizer, stack: ExitStack) -> SortingSystem:
    assert isinstance(cell.robot, RemoteConfig)
    recognizer.workspace = workspace = _load_workspace(cell)
    arm = _open_remote_arm(cell, cell.robot, stack)
    source = stack.enter_context(closing(open_source(cell.camera or "", workspace.size)))
    if isinstance(source, CameraSource):
        require_usable_plane(recognizer.calibrate_image(source.capture_image(), "the camera image"), cell)
    return SortingSystem(BeltSorter(cell, belt, recognizer, source, time.time if source.is_live else None), arm)


def _open_devices(cell: Cell, workspace: Workspace, stack: ExitStack) -> tuple[Arm, CaptureFunction, Workspace]:
    arm: Arm
    if isinstance(cell.robot, RemoteConfig):
        arm = _open_remote_arm(cell, cell.robot, stack)
    else:
        assert isinstance(cell.robot, NiryoConfig)
        assert workspace.markers
        arm = niryo = stack.enter_context(closing(NiryoArm(cell, cell.robot, workspace.markers.spacing)))
        if cell.camera == ROBOT_CAMERA:
            lens = workspace.lens or (None if workspace.homography else niryo.read_lens())
            return arm, niryo.capture_image, workspace.model_copy(update={"lens": lens})
    if is_live_source(camera := cell.camera or ""):
        return arm, stack.enter_context(closing(CameraSource(camera, workspace.size))).capture_image, workspace
    return arm, lambda: read_image(camera), workspace


def _add_lens_selection(capture: CaptureFunction, recognizer: Recognizer, workspace: Workspace) -> CaptureFunction:
    """Wrap a Niryo's `capture`, so that the first frame with markers decides whether its frames need undistortion."""
    unverified_lens = workspace.lens

    def capture_and_select_lens() -> np.ndarray:
        nonlocal unverified_lens
        pixels = capture()
        if unverified_lens:
            lens = select_lens_model(ImagePyramid(pixels), unverified_lens)
            if workspace.homography and lens != unverified_lens:
                raise WorkspaceError(
                    "the robot undistorts its frames, but the fixed workspace has lens distortion; "
                    "delete robot-lens.json, take a new photo, and calibrate again"
                )
            recognizer.workspace, unverified_lens = workspace.model_copy(update={"lens": lens}), None
        return pixels

    return capture_and_select_lens


@contextmanager
def open_sorting_system(
    cell: Cell, catalog: Path, *, enable_motion: bool, progress: ProgressWrapper = ignore_progress
) -> Iterator[SortingSystem]:
    """Yield the sorter and arm of `cell`. `enable_motion=False` (a dry run) also accepts a photo as the camera."""
    with ExitStack() as stack:
        if isinstance(cell.robot, SimulatedConfig):
            yield _open_simulated_system(cell, cell.robot, stack, progress)
            return
        if cell.camera and cell.camera != ROBOT_CAMERA and not is_live_source(cell.camera):
            validate_source_file(cell.camera)
            if enable_motion:
                raise RobotError(f"{cell.camera}: a robot needs a live camera; a file is valid only with --dry-run")
        recognizer = stack.enter_context(Recognizer(catalog))
        _validate_bins(cell, recognizer)
        if cell.belt:
            yield _open_belt_system(cell, cell.belt, recognizer, stack)
            return
        arm, capture, workspace = _open_devices(cell, _load_workspace(cell), stack)
        recognizer.workspace = workspace
        if cell.camera == ROBOT_CAMERA:  # mounted on the arm, so the markers may not be visible yet
            workspace.validate_image_size(ImagePyramid(capture()))
            sorter = Sorter(cell, recognizer, _add_lens_selection(capture, recognizer, workspace))
        else:
            sorter = Sorter(cell, recognizer, capture)
            sorter.capture_calibrated_image()
        yield SortingSystem(sorter, arm)


def clear_collision(cell: Cell) -> None:
    """Reset a Niryo's collision flag without moving it. Call this only after an operator has checked the cell."""
    if not isinstance(cell.robot, NiryoConfig):
        raise RobotError(f'only a Niryo has a collision flag, but the cell\'s robot is "{cell.robot.kind}"')
    with closing(NiryoArm(cell, cell.robot, (1, 1))) as arm:
        arm.clear_collision()


def capture_snapshot(cell: Cell) -> tuple[np.ndarray, Lens | None]:
    """Capture an RGB image without a catalog or workspace.

    Also return the image's lens model, if the robot reports a lens and the ring markers are visible to verify it.
    """
    if isinstance(cell.robot, NiryoConfig) and cell.camera == ROBOT_CAMERA:
        with closing(NiryoArm(cell, cell.robot, (1, 1))) as arm:
            pixels, lens = arm.capture_image(), None
            with suppress(RobotError, MarkersError):
                lens = select_lens_model(ImagePyramid(pixels), arm.read_lens())
            return pixels, lens
    if not is_live_source(cell.camera or ""):
        raise RobotError("the cell has no live camera")
    with closing(CameraSource(cell.camera or "")) as camera:
        return camera.capture_image(), None
