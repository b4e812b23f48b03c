"""Read-only catalog routes. Each route's `name` determines its OpenAPI operation id, and must not change."""

from collections import defaultdict

from fastapi import APIRouter, HTTPException, Response

from partsight.gallery.feature_cache import load_stored_image
from partsight.visualization.contact_sheet import create_thumbnail
from partsight.web.models import Entry, Tuning
from partsight.web.responses import create_jpeg_response, describe_file_response
from partsight.web.services import ServicesDependency

router = APIRouter(tags=["catalog"])


@router.get("/parts", name="parts")
def list_parts(services: ServicesDependency) -> list[Entry]:
    """List every part, with its example ids and the parts that it may be confused with."""
    gallery, example_ids = services.recognizer.gallery, defaultdict(list)
    for example in gallery.feature_cache.examples:
        example_ids[example.name].append(example.id)
    classifier = gallery.classifier
    outliers = classifier.outliers if classifier else {}
    indistinguishable_classes = classifier.indistinguishable_classes if classifier else {}
    confusable_classes = classifier.confusable_classes if classifier else {}
    return [
        Entry(
            name=part.name,
            description=part.description,
            link=part.link,
            aliases=list(part.aliases),
            height_mm=part.height_mm,
            revision=part.revision,
            examples=example_ids[part.name],
            odd_examples=[example_id for example_id in example_ids[part.name] if example_id in outliers],
            same_as=sorted(indistinguishable_classes.get(part.name, ())),
            close_to=sorted(confusable_classes.get(part.name, ())),
        )
        for part in services.catalog.list_parts()
    ]


@router.get("/examples/{number}", name="example_picture", **describe_file_response("image/jpeg"))
async def get_example_thumbnail(services: ServicesDependency, number: int) -> Response:
    """Return a thumbnail of one example, with its outline."""

    def render_thumbnail() -> Response:
        feature_cache = services.recognizer.gallery.feature_cache
        for example in feature_cache.examples:
            if example.id == number:
                image = load_stored_image(services.catalog, example.image_digest)
                outline = feature_cache.get_example_features(example).outline
                return create_jpeg_response(create_thumbnail(image, example.box, outline))
        raise HTTPException(404, f"there is no example {number}")

    return await services.run_inference(render_thumbnail)


@router.get("/tuning", name="tuning")
def get_tuning_status(services: ServicesDependency) -> Tuning:
    """Return the status of the last tuning job that this server started."""
    return services.tuning_job.status
