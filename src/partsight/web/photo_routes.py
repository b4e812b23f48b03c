"""Routes that open a photo and return its corrected result."""

from typing import Annotated, Literal

from fastapi import APIRouter, Query, Response, UploadFile
from pydantic import BaseModel, Field

from partsight.inference.similarity import find_similar_parts
from partsight.results import PartDict
from partsight.web.models import Box
from partsight.web.photos import PhotoOptions, list_boundary_points
from partsight.web.responses import describe_file_response
from partsight.web.services import ServicesDependency, get_upload_name

router = APIRouter(tags=["look"])

OptionsQuery = Annotated[PhotoOptions, Query()]


class OpenPhoto(BaseModel):
    id: str
    name: str
    digest: str = Field(description="Identifies the pixels. Copies of a photo under other names have the same digest.")


class ReviewedPart(PartDict):
    corrected: bool
    probabilities: list[tuple[str, float]]


class PhotoScene(BaseModel):
    width: int
    height: int
    parts: list[ReviewedPart]
    warnings: list[str]
    accepted: bool
    corrected: bool
    boundary: list[tuple[float, float]] | None = Field(description="The workspace's boundary, in pixels.")
    outside_boxes: list[Box] = Field(description="The parts beyond the boundary, which are not counted.")
    measuring_problem: str | None


class SimilarityRequest(BaseModel):
    box: Box


@router.post("/photos")
async def open_photo(services: ServicesDependency, photo: UploadFile, options: OptionsQuery) -> OpenPhoto:
    """Keep a photo in the server's memory. Upload it again when a request for its `id` gives 404."""

    def store_photo() -> OpenPhoto:
        name = get_upload_name(photo)
        photo_id = services.photos.add_photo(photo.file.read(), name)
        return OpenPhoto(id=photo_id, name=name, digest=services.photos.get_photo(photo_id).open(options)[0].digest)

    return await services.run_inference(store_photo)


@router.get("/photos/{photo_id}")
async def get_photo_scene(services: ServicesDependency, photo_id: str, options: OptionsQuery) -> PhotoScene:
    """Return the photo's parts, with its corrections applied."""

    def create_scene() -> PhotoScene:
        photo, calibration = services.photos.get_photo(photo_id).open(options)
        result = photo.process()
        return PhotoScene(
            width=result.scene.width,
            height=result.scene.height,
            parts=[
                {**part.to_dict(), "corrected": is_corrected, "probabilities": list(part.probabilities)}
                for part, is_corrected in zip(result.scene.parts, result.is_corrected, strict=True)
            ],
            warnings=result.scene.warnings,
            accepted=result.is_accepted,
            corrected=result.has_corrections,
            boundary=list_boundary_points(calibration.plane),
            outside_boxes=calibration.outside_boxes,
            measuring_problem=calibration.problem,
        )

    return await services.run_inference(create_scene)


@router.get("/photos/{photo_id}/image", **describe_file_response("image/jpeg"))
async def get_photo_image(
    services: ServicesDependency, photo_id: str, size: Literal["preview", "thumbnail"] = "preview"
) -> Response:
    """Return the upright photo as a JPEG without metadata."""
    photo = services.photos.get_photo(photo_id)
    content = photo.preview if size == "preview" else photo.thumbnail
    return Response(content, media_type="image/jpeg", headers={"Cache-Control": "private, max-age=86400"})


@router.post("/photos/{photo_id}/similar")
async def find_similar_boxes(
    services: ServicesDependency, photo_id: str, body: SimilarityRequest, options: OptionsQuery
) -> list[Box]:
    """Return the boxes of the other parts that resemble the one in `box`, and have the same name."""
    result = await services.run_inference(lambda: services.photos.get_photo(photo_id).process(options))
    return [part.box for part in find_similar_parts(result, body.box)]
