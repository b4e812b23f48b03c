"""Detection routes. Each route's `name` determines its OpenAPI operation id, and must not change."""

import asyncio
import time
from contextlib import suppress
from functools import partial
from typing import Any, Literal

import numpy as np
from fastapi import APIRouter, Request, Response, UploadFile, WebSocket, WebSocketDisconnect
from fastapi.responses import JSONResponse
from PIL import Image

from partsight import inventree
from partsight.counting import count_scene
from partsight.errors import PartsightError
from partsight.geometry.plane import Plane
from partsight.geometry.pyramid import ImagePyramid
from partsight.io.images import decode_image
from partsight.live import Frame, Tracker
from partsight.web.middleware import MAX_BODY_BYTES, MAX_VIDEO_BYTES
from partsight.web.models import About, Scene
from partsight.web.photos import MAX_PHOTOS_PER_COUNT, MAX_UPLOAD_PIXELS, BarLength, list_boundary_points
from partsight.web.responses import create_jpeg_response, describe_file_response
from partsight.web.services import MeasureField, ServicesDependency, get_upload_name
from partsight.workspace.sheet import BAR_LENGTH_MM, render_sheet_pdf

router = APIRouter(tags=["look"])

MAX_FRAME_BYTES, _MAX_FRAME_PIXELS = 2_000_000, 4_000_000
_PREVIEW_SIDE_PX = 2000


@router.get("/about", name="about")
async def get_server_info(request: Request, services: ServicesDependency) -> About:
    """Return this client's role and the upload limits."""
    name = services.catalog.path.name if services.catalog.path else ""
    return About(
        role=request.state.role,
        catalog=name,
        most_bytes=MAX_BODY_BYTES,
        most_pixels=MAX_UPLOAD_PIXELS,
        most_video_bytes=MAX_VIDEO_BYTES,
        most_photos=MAX_PHOTOS_PER_COUNT,
        needs_token=bool(request.app.state.access.tokens),
        has_workspace=bool(services.recognizer.workspace),
        has_inventree=inventree.is_configured(),
    )


@router.post("/find", name="find", response_model=Scene)
async def find_parts(services: ServicesDependency, photo: UploadFile, measure: MeasureField = False) -> Response:
    """Return the same object as `partsight find --format json` prints."""

    def detect_parts() -> Response:
        calibrate = partial(services.calibrate_image, measure=True) if measure else None
        opened_photo = services.recognizer.open_photo(
            photo.file.read(), label=get_upload_name(photo), calibrate=calibrate, max_pixels=MAX_UPLOAD_PIXELS
        )
        return JSONResponse(opened_photo.process().scene.to_dict())

    return await services.run_inference(detect_parts)


@router.post("/preview", name="preview", **describe_file_response("image/jpeg"))
async def create_preview(services: ServicesDependency, photo: UploadFile) -> Response:
    """Convert the photo to JPEG, for formats that a browser cannot display, such as HEIC."""

    def render_preview() -> Response:
        image = Image.fromarray(decode_image(photo.file.read(), get_upload_name(photo), MAX_UPLOAD_PIXELS))
        image.thumbnail((_PREVIEW_SIDE_PX, _PREVIEW_SIDE_PX))
        return create_jpeg_response(image)

    return await services.run_inference(render_preview)


@router.get("/sheet", name="sheet", **describe_file_response("application/pdf"))
async def download_sheet(services: ServicesDependency, paper: Literal["a4", "letter"] = "a4") -> Response:
    """Return the marker sheet as a PDF, to be printed at actual size."""
    return Response(await services.run_inference(lambda: render_sheet_pdf(paper)), media_type="application/pdf")


@router.websocket("/live")
async def track_frames(
    websocket: WebSocket,
    services: ServicesDependency,
    measure: bool = False,
    bar_length_mm: BarLength = BAR_LENGTH_MM,
    assume_taught: bool | None = None,
) -> None:
    """Receive frames as binary messages, and reply to the latest one with a scene. Older frames are dropped."""
    await websocket.accept()
    plane: Plane | None = None

    def calibrate_frame(pixels: np.ndarray, source_name: str | None) -> ImagePyramid:
        nonlocal plane
        image = services.calibrate_image(pixels, source_name, measure=measure, bar_length_mm=bar_length_mm)
        plane = image.plane
        return image

    tracker = Tracker(services.recognizer, "the camera", calibrate_frame, assume_taught=assume_taught)
    latest_frame: asyncio.Queue[tuple[bytes, float]] = asyncio.Queue(1)

    def process_frame(content: bytes, arrival_time: float) -> dict[str, Any]:
        try:
            frame = Frame(decode_image(content, "the frame", _MAX_FRAME_PIXELS), arrival_time)
            scene = tracker.update(frame)
            return {**scene.to_dict(), "in_view": count_scene(scene).to_dict(), "boundary": list_boundary_points(plane)}
        except PartsightError as error:
            return {"detail": str(error)}

    async def send_results() -> None:
        with suppress(WebSocketDisconnect):
            while True:
                await websocket.send_json(
                    await services.run_inference(partial(process_frame, *await latest_frame.get()))
                )

    async with asyncio.TaskGroup() as tasks:
        sender = tasks.create_task(send_results())
        while (message := await websocket.receive())["type"] == "websocket.receive":
            if latest_frame.full():
                latest_frame.get_nowait()
            latest_frame.put_nowait((message.get("bytes") or b"", time.time()))
        sender.cancel()
