"""InvenTree: pull parts, read a BOM and write a stock count. The server's token never reaches the page."""

import secrets
from collections.abc import Iterable
from typing import Annotated

from fastapi import HTTPException
from pydantic import BaseModel, Field

from partsight import inventree
from partsight.errors import ConflictError
from partsight.web.models import Edit
from partsight.web.photos import MAX_PHOTOS_PER_COUNT, PhotoOptions
from partsight.web.services import ServicesDependency, convert_edit, create_teach_router

router = create_teach_router()

_MAX_STOCK_PLANS = 16


class InvenTreePart(BaseModel):
    id: int
    name: str
    ipn: str
    description: str
    assembly: bool


class StockLocation(BaseModel):
    id: int
    path: str


class PullRequest(BaseModel):
    ids: Annotated[list[int], Field(min_length=1, max_length=100)]


class PullOutcome(BaseModel):
    edit: Edit | None
    names: list[str]
    notes: list[str]


class StockRequest(BaseModel):
    photos: Annotated[list[str], Field(min_length=1, max_length=MAX_PHOTOS_PER_COUNT)]
    location: int
    options: PhotoOptions = PhotoOptions()


class StockRow(BaseModel):
    name: str
    counted: int
    recorded: float | None
    problem: str | None
    writable: bool


class StockProposal(BaseModel):
    id: str = Field(description="Post to /api/inventree/stock/{plan_id} to write the writable rows, once.")
    rows: list[StockRow]
    warnings: list[str]


def _convert_lines(lines: Iterable[inventree.StockLine]) -> list[StockRow]:
    return [
        StockRow(
            name=line.name,
            counted=line.counted,
            recorded=line.recorded,
            problem=line.problem,
            writable=line.is_writable,
        )
        for line in lines
    ]


@router.get("/inventree/parts")
def search_inventree_parts(text: str = "") -> list[InvenTreePart]:
    return [
        InvenTreePart(
            id=part.id, name=part.name, ipn=part.ipn or "", description=part.description, assembly=part.is_assembly
        )
        for part in inventree.InvenTreeClient.from_environment().search_parts(text)
    ]


@router.get("/inventree/locations")
def list_stock_locations() -> list[StockLocation]:
    locations = inventree.InvenTreeClient.from_environment().list_locations()
    return [StockLocation(id=location.id, path=location.path) for location in locations]


@router.get("/inventree/boms/{assembly_id}")
def read_inventree_bom(services: ServicesDependency, assembly_id: int) -> dict[str, int]:
    """Return the quantities of an assembly, as /api/kit/list does for a file."""
    client = inventree.InvenTreeClient.from_environment()
    return dict(inventree.read_bom(client, f"id:{assembly_id}", services.catalog.list_parts()))


@router.post("/inventree/pull")
async def pull_inventree_parts(services: ServicesDependency, body: PullRequest) -> PullOutcome:
    """Copy parts into the catalog as one edit, with their pictures as examples."""

    def pull_parts() -> PullOutcome:
        client, previous_edit = inventree.InvenTreeClient.from_environment(), services.catalog.last_edit
        result = inventree.pull_parts(services.recognizer, client, [client.get_part(f"id:{one}") for one in body.ids])
        edit = services.catalog.last_edit
        new_edit = convert_edit(edit) if edit and edit != previous_edit else None
        return PullOutcome(edit=new_edit, names=result.names, notes=result.notes)

    return await services.run_edit(pull_parts)


@router.post("/inventree/stock")
def plan_stock_count(services: ServicesDependency, body: StockRequest) -> StockProposal:
    """Compare the counts of open photos with the recorded stock. Nothing is written."""
    client, revision = inventree.InvenTreeClient.from_environment(), services.catalog.revision
    scenes = [services.photos.get_photo(photo_id).process(body.options).scene for photo_id in body.photos]
    plan = inventree.plan_stock_count(client, services.catalog, scenes, client.get_location(f"id:{body.location}"))
    services.stock_plans[plan_id := secrets.token_urlsafe()] = revision, plan
    if len(services.stock_plans) > _MAX_STOCK_PLANS:
        services.stock_plans.popitem(last=False)
    return StockProposal(id=plan_id, rows=_convert_lines(plan.lines), warnings=list(plan.warnings))


@router.post("/inventree/stock/{plan_id}")
def write_stock_count(services: ServicesDependency, plan_id: str) -> list[StockRow]:
    """Write exactly the rows that were proposed, and return them."""
    if not (entry := services.stock_plans.pop(plan_id, None)):
        raise HTTPException(404, "this stock count was written already or has expired; compare it again")
    revision, plan = entry
    if revision != services.catalog.revision:
        raise ConflictError("the catalog has changed since the comparison, so nothing was written; compare it again")
    return _convert_lines(inventree.write_stock_count(inventree.InvenTreeClient.from_environment(), plan))
