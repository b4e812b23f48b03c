"""The fields of InvenTree's replies that partsight reads."""

from typing import Annotated

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field

_COUNT_UNITS = ("", "pc", "pcs", "piece", "pieces", "ea", "each", "count")

type Text = Annotated[str, BeforeValidator(lambda value: "" if value is None else value)]


class Record(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False, validate_by_name=True)

    id: int = Field(validation_alias="pk")


class RemotePart(Record):
    name: str
    ipn: Text = Field("", validation_alias="IPN")
    description: Text = ""
    link: Text = ""
    image: Text = ""
    """The path of its picture on the server, or empty."""
    units: Text = ""
    is_assembly: bool = Field(False, validation_alias="assembly")

    @property
    def is_countable(self) -> bool:
        """Whether its quantities are pieces, and not a length or a mass."""
        return self.units.strip().lower() in _COUNT_UNITS


class Location(Record):
    name: str
    path: str = Field(validation_alias="pathstring")


class StockItem(Record):
    part: RemotePart = Field(validation_alias="part_detail")
    quantity: float
    serial: Text = ""
    is_building: bool = False


class BomLine(Record):
    part: RemotePart = Field(validation_alias="sub_part_detail")
    quantity: float
    optional: bool = False
    consumable: bool = False
