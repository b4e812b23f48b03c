"""Totals, kit checks and CSV export. The server stores no list: each client sends its own."""

import io
from typing import Annotated

from fastapi import APIRouter, Form, Response, UploadFile

from partsight.inference.kit import Kit, KitAnswer
from partsight.io.kit_list import KitListOptions, KitListReport, parse_kit_list
from partsight.io.spreadsheet import write_stock_csv
from partsight.utils.names import validate_name
from partsight.web.models import Counts, KitQuestion
from partsight.web.report import CountReport, CountRequest, create_count_report
from partsight.web.responses import describe_file_response
from partsight.web.services import ServicesDependency, get_upload_name

router = APIRouter(tags=["count"])


class RegionListReport(KitListReport):
    by_region: dict[str, dict[str, int]]


def _validate_keys(quantities: dict[str, int]) -> dict[str, int]:
    """Normalize each name, and add up the quantities of names that become equal."""
    validated: dict[str, int] = {}
    for text, quantity in quantities.items():
        name = validate_name(text)
        validated[name] = validated.get(name, 0) + quantity
    return validated


# The operation ids are part of the published OpenAPI document.
@router.post("/kit/list", name="read_list")
async def read_uploaded_kit_list(
    services: ServicesDependency,
    file: UploadFile,
    name_column: Annotated[str | None, Form(description="The header of the column with the names.")] = None,
    quantity_column: Annotated[str | None, Form(description="The header of the column with the quantities.")] = None,
    sheet: Annotated[str | None, Form(description="The worksheet, for a workbook.")] = None,
    report: Annotated[bool, Form(description="Also return the columns used and the rows merged or skipped.")] = False,
    by_region: Annotated[bool, Form(description="With `report`, also return quantities by compartment.")] = False,
) -> RegionListReport | KitListReport | dict[str, int]:
    """The quantities in a name,quantity list or a BOM: CSV, .xlsx or .ods. With `report`, under `quantities`."""
    options = KitListOptions(name_column=name_column, quantity_column=quantity_column, sheet=sheet, by_region=by_region)

    def parse_upload() -> RegionListReport | KitListReport | dict[str, int]:
        kit_list = parse_kit_list(file.file, get_upload_name(file), options)
        if not report:
            return dict(kit_list)
        list_report = kit_list.build_report(Kit(kit_list, services.catalog.list_parts()).part_names)
        return RegionListReport(**list_report, by_region=kit_list.by_region) if by_region else list_report

    return await services.run_inference(parse_upload)


@router.post("/kit/check", name="check")
def check_kit(services: ServicesDependency, request: KitQuestion) -> KitAnswer:
    """What is missing or extra. `doubtful` says that the scene had a warning."""
    kit = Kit(_validate_keys(request.quantities), services.catalog.list_parts())
    return kit.check_counts(_validate_keys(request.counts), request.unknown, has_warnings=request.doubtful).to_dict()


@router.post("/count")
async def count_photos(services: ServicesDependency, request: CountRequest) -> CountReport:
    """Add up open photos, divide them into compartments, and check them against a kit list."""

    def create_report() -> CountReport:
        scenes = [services.photos.get_photo(photo.id).process(request.options).scene for photo in request.photos]
        return create_count_report(request, scenes, services.catalog.list_parts())

    return await services.run_inference(create_report)


@router.post("/counts.csv", name="counts_as_csv", **describe_file_response("text/csv"))
def export_counts_csv(services: ServicesDependency, request: Counts) -> Response:
    """The same columns as `partsight count --sum --format csv`, which Part-DB imports."""
    descriptions = {part.name: part.description for part in services.catalog.list_parts()}
    buffer = io.StringIO()
    write_stock_csv(buffer, _validate_keys(request.counts), descriptions, request.unknown)
    return Response(buffer.getvalue(), media_type="text/csv")
