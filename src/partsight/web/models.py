"""Request and response bodies. Class and field names are published in `/openapi.json`, and must not change."""

from typing import Annotated, Any, Literal, get_type_hints

from pydantic import BaseModel, Field, create_model

from partsight.results import MillimetresDict, PartDict, SceneDict
from partsight.web.middleware import Role

Count = Annotated[int, Field(ge=0, le=10**9)]
Coordinate = Annotated[float, Field(ge=-1e6, le=1e6, allow_inf_nan=False)]
Box = tuple[Coordinate, Coordinate, Coordinate, Coordinate]
AllowSimilar = Annotated[bool, Field(description="Accept a name that resembles another part's name or alias.")]


class Problem(BaseModel):
    detail: str
    existing_name: str | None = Field(default=None, description="For a 409: the part that the new name resembles.")


class About(BaseModel):
    role: Role
    catalog: str
    most_bytes: int
    most_pixels: int
    most_video_bytes: int
    most_photos: int
    needs_token: bool
    has_workspace: bool
    has_inventree: bool


class Link(BaseModel):
    role: Role
    url: str
    qr_code: str = Field(description="An SVG image as a data URL.")


def _derive_model(name: str, result_type: Any, **field_types: Any) -> type[BaseModel]:
    """Return a model of the required keys of the TypedDict `result_type`. Its optional keys occur only in live results.

    `field_types` gives the nested models, and the lengths of lists that have a fixed length.
    """
    hints = get_type_hints(result_type) | field_types
    fields: dict[str, Any] = {key: hint for key, hint in hints.items() if key in result_type.__required_keys__}
    return create_model(name, **fields)


Millimetres: Any = _derive_model("Millimetres", MillimetresDict)
Part: Any = _derive_model(
    "Part",
    PartDict,
    box=tuple[int, int, int, int],
    outline=list[tuple[float, float]],
    center=tuple[float, float],
    mm=Millimetres | None,
)
Scene = _derive_model("Scene", SceneDict, parts=list[Part])


class Edit(BaseModel):
    edit: int = Field(description="The id to pass to /api/undo to revert the edit.")
    token: str = Field(description="Pass it to /api/undo too, so that no edit of another catalog is reverted.")
    summary: str


class Undone(BaseModel):
    summary: str


class Entry(BaseModel):
    name: str
    description: str
    link: str
    aliases: list[str]
    height_mm: float | None
    revision: str = Field(description="Pass it with an edit, which then fails with 409 if it would overwrite another.")
    examples: list[int]
    odd_examples: list[int] = Field(description="The ids of the examples that are outliers.")
    same_as: list[str] = Field(description="Indistinguishable parts. None of them is given a name.")
    close_to: list[str] = Field(description="Parts that it may be confused with.")


class Renaming(BaseModel):
    name: str
    new_name: str
    merge: bool = False
    revision: str | None = None
    allow_similar: AllowSimilar = False


class Description(BaseModel):
    name: str
    description: str | None = None
    link: str | None = None
    aliases: Annotated[list[str], Field(max_length=100)] | None = None
    height_mm: float | None = Field(default=None, description="The height above the surface, as the part lies.")
    clear_height: bool = False
    new_name: str | None = Field(default=None, description="Also rename the part, in the same edit.")
    merge: bool = False
    revision: str | None = None
    allow_similar: AllowSimilar = False


class Counts(BaseModel):
    counts: dict[str, Count]
    unknown: Count = 0


class KitQuestion(Counts):
    quantities: dict[str, Count]
    doubtful: bool = False


class Tuning(BaseModel):
    state: Literal["idle", "running", "done", "failed", "cancelled"] = "idle"
    percent: int = 0
    message: str = ""
    tuned: bool = False
    accepted: bool | None = Field(
        default=None, description="When done: whether the tuned networks replaced the former ones."
    )
