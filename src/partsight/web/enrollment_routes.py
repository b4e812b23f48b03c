"""Routes that edit the catalog. Each route's `name` determines its OpenAPI operation id, and must not change."""

import tempfile
from pathlib import Path
from typing import Annotated

import fastapi
import segno
from fastapi import Form, HTTPException, Query, Request, Response, UploadFile
from fastapi.responses import FileResponse
from pydantic import Field, TypeAdapter, ValidationError
from starlette.background import BackgroundTask

from partsight.enrollment.selection import MAX_COPIES_PER_IMAGE
from partsight.errors import FormatError
from partsight.inference.similarity import find_similar_parts
from partsight.io.validation import format_validation_error
from partsight.utils.names import validate_name
from partsight.web.models import Box, Description, Edit, Link, Renaming, Tuning, Undone
from partsight.web.responses import describe_file_response
from partsight.web.services import MeasureField, ServicesDependency, convert_edit, create_teach_router, get_upload_name

router = create_teach_router()

IdParameter = Annotated[int, fastapi.Path(ge=1, le=2**31)]
BoxesField = Annotated[
    str,
    Form(description=f"JSON: up to {MAX_COPIES_PER_IMAGE} of [x, y, width, height].", examples=["[[10, 20, 60, 40]]"]),
]
PreviousNameField = Annotated[
    str | None, Form(description="The incorrect name. Its examples with the same appearance and position are removed.")
]
_BOXES_ADAPTER: TypeAdapter[list[Box]] = TypeAdapter(
    Annotated[list[Box], Field(min_length=1, max_length=MAX_COPIES_PER_IMAGE)]
)


def _parse_boxes(text: str) -> list[Box]:
    try:
        return _BOXES_ADAPTER.validate_json(text)
    except ValidationError as error:
        raise FormatError(f"boxes: {format_validation_error(error)}") from error


@router.post("/alike", name="like_parts")
async def find_similar_boxes(
    services: ServicesDependency, photo: UploadFile, boxes: BoxesField, measure: MeasureField = False
) -> list[Box]:
    """Return the boxes of the other parts that resemble the one in the first box, and have its name or none."""
    box = _parse_boxes(boxes)[0]

    def find_boxes() -> list[Box]:
        result = services.recognizer.get_pipeline().process_image(services.load_upload(photo, measure=measure))
        return [part.box for part in find_similar_parts(result, box)]

    return await services.run_inference(find_boxes)


async def _annotate_upload(
    services: ServicesDependency,
    photo: UploadFile,
    boxes: str,
    name: str | None,
    previous_name: str | None,
    *,
    measure: bool,
) -> Edit:
    parsed_boxes = _parse_boxes(boxes)

    def add_annotations() -> Edit:
        image = services.load_upload(photo, measure=measure)
        edit_id = services.recognizer.annotate_boxes(
            image, parsed_boxes, name, image_name=get_upload_name(photo), previous_name=previous_name
        )
        return convert_edit(next(edit for edit in services.catalog.list_edits() if edit.id == edit_id))

    return await services.run_edit(add_annotations)


@router.post("/teach", name="teach")
async def add_examples(
    services: ServicesDependency,
    photo: UploadFile,
    boxes: BoxesField,
    name: Annotated[str, Form()],
    instead_of: PreviousNameField = None,
    measure: MeasureField = False,
) -> Edit:
    """Add the contents of the boxes as examples of `name`, replacing earlier annotations of those boxes."""
    return await _annotate_upload(services, photo, boxes, name, instead_of, measure=measure)


@router.post("/no-part", name="no_part")
async def add_negative_examples(
    services: ServicesDependency,
    photo: UploadFile,
    boxes: BoxesField,
    instead_of: PreviousNameField = None,
    measure: MeasureField = False,
) -> Edit:
    """Add the contents of the boxes as negative examples: background that is not a part."""
    return await _annotate_upload(services, photo, boxes, None, instead_of, measure=measure)


@router.get("/edits")
def list_edits(services: ServicesDependency) -> list[Edit]:
    """List the latest 1,000 edits that have not been undone, the newest first."""
    return list(map(convert_edit, services.catalog.list_edits(1000)))


@router.post("/undo/{edit}", name="undo")
async def undo_edit(services: ServicesDependency, edit: IdParameter, token: str | None = None) -> Undone:
    """Revert one edit, and keep the edits that were made after it."""
    return Undone(summary=await services.run_edit(lambda: services.catalog.undo(edit, token=token)))


@router.post("/parts/rename", name="rename")
async def rename_part(services: ServicesDependency, body: Renaming) -> Edit:
    return await services.commit_edit(lambda: services.catalog.rename(**dict(body)))


@router.post("/parts/describe", name="describe")
async def describe_part(services: ServicesDependency, body: Description) -> Edit:
    """Update a part's metadata. Omitted fields are unchanged. A link must be http or https."""
    catalog, fields = services.catalog, body.model_dump(exclude={"new_name", "merge"})

    def update_part() -> None:
        if body.new_name is None:
            return catalog.describe(**fields)
        with catalog.begin_edit(f"rename {catalog.get_part(body.name).name} to {validate_name(body.new_name)}"):
            catalog.describe(**fields)
            return catalog.rename(body.name, body.new_name, merge=body.merge, allow_similar=body.allow_similar)

    return await services.commit_edit(update_part)


@router.delete("/parts", name="forget")
async def forget_part(services: ServicesDependency, name: str, revision: str | None = None) -> Edit:
    return await services.commit_edit(lambda: services.catalog.forget(name, revision=revision))


@router.delete("/examples/{number}")
async def forget_example(services: ServicesDependency, number: IdParameter) -> Edit:
    return await services.commit_edit(lambda: services.catalog.forget_example(number))


@router.get("/catalog", name="download", **describe_file_response("application/vnd.sqlite3"))
async def download_catalog(services: ServicesDependency) -> Response:
    """Export the catalog with its teaching photos, without forgotten parts or the undo history."""
    if not services.catalog.last_edit_id:
        raise HTTPException(404, "nothing is taught yet")
    directory = tempfile.TemporaryDirectory()
    await services.run_edit(lambda: services.catalog.export_to(Path(directory.name) / "copy"))
    return FileResponse(
        Path(directory.name) / "copy",
        media_type="application/vnd.sqlite3",
        filename=services.catalog.path.name if services.catalog.path else "parts.catalog",
        background=BackgroundTask(directory.cleanup),
    )


@router.get("/links")
def list_links(request: Request) -> list[Link]:
    """With `--lan`, return the link for each role, with its QR code."""
    links = request.app.state.access.list_links(request.app.state.public_url or str(request.base_url))
    return [
        Link(role=role, url=url, qr_code=segno.make(url).svg_data_uri(light="white", scale=8))
        for role, url in links.items()
    ]


@router.post("/tuning")
def start_tuning(services: ServicesDependency, minutes: Annotated[float, Query(ge=0.5, le=240)] = 5) -> Tuning:
    """Start a tuning job in the background. It needs the train extra."""
    services.tuning_job.start(minutes)
    return services.tuning_job.status


@router.delete("/tuning")
def cancel_tuning(services: ServicesDependency) -> Tuning:
    services.tuning_job.cancel()
    return services.tuning_job.status


@router.post("/tuning/undo")
async def undo_tuning(services: ServicesDependency) -> Edit:
    """Restore the networks from before the last tuning."""
    return await services.commit_edit(services.catalog.drop_tuned_models)
