"""Counts the distinct parts in an uploaded video, and streams the progress."""

import asyncio
import json
import shutil
import tempfile
import threading
from collections.abc import AsyncIterator
from concurrent.futures import CancelledError
from pathlib import Path
from typing import Any

from fastapi import APIRouter, Response, UploadFile
from fastapi.responses import StreamingResponse

from partsight.errors import FormatError, PartsightError
from partsight.live import count_video
from partsight.results import Scene
from partsight.web.responses import describe_file_response
from partsight.web.services import ServicesDependency, get_upload_name

router = APIRouter(tags=["count"])

_PROGRESS_INTERVAL_S = 0.5
_MEDIA_TYPE = "application/x-ndjson"


def _is_video_container(header: bytes) -> bool:
    """FFmpeg also opens playlists, which could make it read other files, so only these containers are accepted."""
    return header[4:8] in (b"ftyp", b"moov", b"mdat", b"wide") or header.startswith((b"\x1a\x45\xdf\xa3", b"RIFF"))


@router.post("/videos", **describe_file_response(_MEDIA_TYPE))
async def count_uploaded_video(
    services: ServicesDependency, video: UploadFile, assume_taught: bool = False
) -> Response:
    """Stream JSON lines with `progress` from 0 to 1, then one with the video's `total` or an error's `detail`."""
    name, progress, cancellation = get_upload_name(video), 0.0, threading.Event()
    if not _is_video_container(await video.read(8)):
        raise FormatError(f"{name}: is not an MP4, MOV, MKV, WebM or AVI video")
    await video.seek(0)

    def record_progress(_scene: Scene, fraction: float) -> None:
        nonlocal progress
        progress = fraction
        if cancellation.is_set():
            raise CancelledError

    def count_parts() -> dict[str, Any]:
        with tempfile.TemporaryDirectory() as directory:
            with (path := Path(directory) / "video").open("wb") as file:
                shutil.copyfileobj(video.file, file)
            try:
                total = count_video(
                    services.recognizer, path, source_name=name, on_frame=record_progress, assume_taught=assume_taught
                )
                return {**total.to_dict()}
            except PartsightError as error:
                return {"detail": str(error)}

    async def stream_events() -> AsyncIterator[str]:
        job = asyncio.create_task(asyncio.to_thread(count_parts))  # it would occupy an inference thread for minutes
        try:
            while not job.done():
                yield json.dumps({"progress": progress}) + "\n"
                await asyncio.wait([job], timeout=_PROGRESS_INTERVAL_S)
            yield json.dumps(job.result()) + "\n"
        finally:
            cancellation.set()
            job.cancel()

    return StreamingResponse(stream_events(), media_type=_MEDIA_TYPE)
