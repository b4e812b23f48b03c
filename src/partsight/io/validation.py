"""Reads JSON and TOML files and validates them against a Pydantic model."""

import json
import tomllib
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ConfigDict, ValidationError, model_validator

from partsight.errors import FormatError, format_error
from partsight.io.files import read_text

_MAX_MEGABYTES = 10
_MAX_REPORTED_ERRORS = 5
_MAX_MAGNITUDE = 1e20  # products of larger numbers could overflow


def _exceeds_max_magnitude(value: Any) -> bool:
    if isinstance(value, list):
        return any(map(_exceeds_max_magnitude, value))
    return isinstance(value, int | float) and abs(value) > _MAX_MAGNITUDE


class StrictModel(BaseModel):
    """Rejects unknown keys and non-finite numbers. Keys are case-insensitive."""

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False, frozen=True)

    @model_validator(mode="before")
    @classmethod
    def _normalize_keys(cls, data: Any) -> Any:
        if not isinstance(data, dict):
            return data
        normalized = {str(key).strip().lower().replace("-", "_"): value for key, value in data.items()}
        if len(normalized) < len(data):
            raise ValueError("a key is given twice, in different letter case")
        if invalid_keys := [key for key, value in normalized.items() if _exceeds_max_magnitude(value)]:
            raise ValueError(f"{invalid_keys[0]} holds a number that is far too large")
        return normalized


def format_validation_error(error: ValidationError) -> str:
    """Returns the first few problems on one line, each with the path of its key."""

    def format_problem(location: tuple[int | str, ...], message: str) -> str:
        keys = ".".join(f"#{key + 1}" if isinstance(key, int) else key for key in location)
        message = message.removeprefix("Value error, ").replace("Extra inputs are not permitted", "is no known setting")
        return f"{keys}{': ' * bool(keys)}{message[0].lower()}{message[1:]}"

    return "; ".join(format_problem(item["loc"], item["msg"]) for item in error.errors()[:_MAX_REPORTED_ERRORS])


def read_validated_file[Model: BaseModel](
    path: Path, model: type[Model], file_type: str, *, is_toml: bool = False
) -> Model:
    """Parses `path` as an instance of `model`. `file_type` names the kind of file in error messages."""
    text = read_text(path, max_megabytes=_MAX_MEGABYTES)
    try:
        return model.model_validate(tomllib.loads(text) if is_toml else json.loads(text))
    except ValidationError as error:
        raise FormatError(f"{path}: is no valid {file_type}: {format_validation_error(error)}") from error
    except (ValueError, RecursionError) as error:
        raise FormatError(
            f"{path}: is no valid {file_type}: bad {'TOML' if is_toml else 'JSON'} ({format_error(error)})"
        ) from error
