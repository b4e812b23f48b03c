"""Corrections of an open photo. Each is one catalog edit, and identifies parts by their current boxes."""

from typing import Annotated, Literal, assert_never

from fastapi import Body
from pydantic import BaseModel, Field

from partsight import catalog
from partsight.photo import Photo
from partsight.web.models import AllowSimilar, Box, Edit
from partsight.web.photo_routes import OptionsQuery
from partsight.web.services import ServicesDependency, convert_edit, create_teach_router

router = create_teach_router()

Boxes = Annotated[list[Box], Field(min_length=1, max_length=2000)]


class NameParts(BaseModel):
    action: Literal["name"]
    boxes: Boxes
    name: str
    allow_similar: AllowSimilar = False


class AddPart(BaseModel):
    action: Literal["add"]
    box: Box
    name: str | None = None
    allow_similar: AllowSimilar = False


class RemoveParts(BaseModel):
    action: Literal["remove"]
    boxes: Boxes


class SplitPart(BaseModel):
    action: Literal["split"]
    box: Box
    count: int = 2
    line: Box | None = Field(default=None, description="x1, y1, x2, y2 of a cut, which replaces `count`.")


class JoinParts(BaseModel):
    action: Literal["join"]
    boxes: Boxes


class ReviewPhoto(BaseModel):
    action: Literal["accept", "clear"] = Field(description="Accept the count, or remove every correction.")


Correction = NameParts | AddPart | RemoveParts | SplitPart | JoinParts | ReviewPhoto


def _apply_correction(photo: Photo, correction: Correction) -> catalog.Edit:
    match correction:
        case NameParts():
            return photo.name_parts(correction.boxes, correction.name, allow_similar=correction.allow_similar)
        case AddPart():
            return photo.add_part(correction.box, correction.name, allow_similar=correction.allow_similar)
        case RemoveParts():
            return photo.remove_parts(correction.boxes)
        case SplitPart():
            return photo.split_part(correction.box, count=correction.count, line=correction.line)
        case JoinParts():
            return photo.join_parts(correction.boxes)
        case ReviewPhoto():
            return photo.accept_count() if correction.action == "accept" else photo.clear_corrections()
    assert_never(correction)


@router.post("/photos/{photo_id}/corrections")
async def correct_photo(
    services: ServicesDependency,
    photo_id: str,
    correction: Annotated[Correction, Body(discriminator="action")],
    options: OptionsQuery,
) -> Edit:
    """Store a correction with the photo's digest. It fails with 409 if a box matches no current part."""
    photo = services.photos.get_photo(photo_id)
    return convert_edit(await services.run_edit(lambda: _apply_correction(photo.open(options)[0], correction)))
