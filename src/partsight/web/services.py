"""State that the routes share: the recognizer, the open photos and the worker threads."""

import asyncio
import os
from collections import OrderedDict
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import PureWindowsPath
from typing import TYPE_CHECKING, Annotated

import numpy as np
from fastapi import APIRouter, Depends, Form, Header, HTTPException, UploadFile
from starlette.requests import HTTPConnection

from partsight import catalog
from partsight.errors import WorkspaceError
from partsight.geometry.pyramid import ImagePyramid
from partsight.io.images import read_photo
from partsight.recognizer import Recognizer
from partsight.web.models import Edit
from partsight.web.photos import MAX_UPLOAD_PIXELS, PhotoStore, locate_sheet
from partsight.web.status import StatusMonitor
from partsight.web.tuning import TuningJob
from partsight.workspace.sheet import BAR_LENGTH_MM

if TYPE_CHECKING:
    from partsight.inventree import StockPlan

_MAX_INFERENCE_THREADS = 4


def get_upload_name(upload: UploadFile) -> str:
    return PureWindowsPath(upload.filename or "").name[:200] or "the upload"


def convert_edit(edit: catalog.Edit) -> Edit:
    return Edit(edit=edit.id, token=edit.token, summary=edit.summary)


class Services:
    def __init__(self, recognizer: Recognizer) -> None:
        self.recognizer, self.catalog = recognizer, recognizer.catalog
        self.photos = PhotoStore(recognizer)
        self.tuning_job = TuningJob(recognizer.catalog)
        self.status_monitor = StatusMonitor(recognizer.catalog, self.tuning_job)
        self.stock_plans: OrderedDict[str, tuple[int, StockPlan]] = OrderedDict()  # each with its catalog revision
        self._inference_executor = ThreadPoolExecutor(min(os.cpu_count() or 1, _MAX_INFERENCE_THREADS))
        self._edit_executor = ThreadPoolExecutor(1)  # separate, so that edits never block inference

    async def run_inference[Result](self, function: Callable[[], Result]) -> Result:
        """Run `function` on an inference thread."""
        return await asyncio.wrap_future(self._inference_executor.submit(function))

    async def run_edit[Result](self, function: Callable[[], Result]) -> Result:
        """Run `function` on the edit thread, and return once the pipeline has been rebuilt."""

        def run_and_warm_up() -> Result:
            result = function()
            self.recognizer.warm_up()
            return result

        return await asyncio.wrap_future(self._edit_executor.submit(run_and_warm_up))

    async def commit_edit(self, change: Callable[[], object]) -> Edit:
        """Run `change` in a write transaction, and return the edit that it made."""

        def apply_change() -> Edit:
            with self.catalog.write_transaction():
                change()
                return convert_edit(self.catalog.list_edits(1)[0])

        return await self.run_edit(apply_change)

    def calibrate_image(
        self,
        pixels: np.ndarray,
        source_name: str | None,
        focal_length_px: float | None = None,
        *,
        measure: bool,
        bar_length_mm: float = BAR_LENGTH_MM,
    ) -> ImagePyramid:
        """Apply the recognizer's workspace or, with `measure` and no workspace, the marker sheet if visible."""
        image = self.recognizer.calibrate_image(pixels, source_name, focal_length_px)
        if measure and not image.plane:
            with suppress(WorkspaceError):
                image.plane = locate_sheet(image, focal_length_px, bar_length_mm)
        return image

    def load_upload(self, upload: UploadFile, *, measure: bool = False) -> ImagePyramid:
        source_name = get_upload_name(upload)
        photo = read_photo(upload.file.read(), source_name, max_pixels=MAX_UPLOAD_PIXELS)
        return self.calibrate_image(photo.pixels, source_name, photo.focal_length_px, measure=measure)


async def _get_services(request: HTTPConnection) -> Services:
    return request.app.state.services


ServicesDependency = Annotated[Services, Depends(_get_services)]
MeasureField = Annotated[bool, Form(description="Measure in millimeters if the marker sheet is visible.")]


def _authorize_edit(
    request: HTTPConnection,
    services: ServicesDependency,
    catalog_identity: Annotated[str, Header(description="From /api/events. For another catalog, fail with 409.")] = "",
) -> None:
    if request.state.role != "teach":
        raise HTTPException(403, "this token is read-only; editing the catalog needs the teach token")
    services.catalog.check_identity(catalog_identity)


def create_teach_router() -> APIRouter:
    """Return a router whose routes need the teach role."""
    return APIRouter(tags=["teach"], dependencies=[Depends(_authorize_edit)])
