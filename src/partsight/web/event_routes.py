"""Pushes the catalog's revision and the tuning status to the open pages."""

import asyncio
import time
from contextlib import suppress

from fastapi import APIRouter, WebSocket, WebSocketDisconnect

from partsight.errors import PartsightError
from partsight.web.services import ServicesDependency
from partsight.web.status import POLL_INTERVAL_S, Status

router = APIRouter(tags=["catalog"])

_HEARTBEAT_INTERVAL_S = 10


@router.get("/status")
def get_status(services: ServicesDependency) -> Status:
    """Return what the WebSocket /api/events sends."""
    return services.status_monitor.read_status()


@router.websocket("/events")
async def push_status(websocket: WebSocket, services: ServicesDependency) -> None:
    """Send the status when it changes, and as a heartbeat by which a page detects a dead connection."""
    await websocket.accept()

    async def send_changes() -> None:
        sent_status, send_time = None, 0.0
        with suppress(WebSocketDisconnect):
            while True:
                with suppress(PartsightError):  # the catalog is locked or unreadable, which the page's requests report
                    status = await asyncio.to_thread(services.status_monitor.get_status)
                    if status != sent_status or time.monotonic() - send_time > _HEARTBEAT_INTERVAL_S:
                        await websocket.send_text(status.model_dump_json())
                        sent_status, send_time = status, time.monotonic()
                await asyncio.sleep(POLL_INTERVAL_S)

    async with asyncio.TaskGroup() as tasks:
        sender = tasks.create_task(send_changes())
        while (await websocket.receive())["type"] == "websocket.receive":
            pass
        sender.cancel()
