"""Creates the papers' segmenters from a name and settings, as in `selective-search:space=lab,size=600`."""

from typing import Any

from partsight.errors import PartsightError, require_extra
from partsight.segmentation import Segmenter

LEARNED_SEGMENTER_NAME = "learned"


def _import_segmenter_class(name: str) -> Any:
    if name == "edges":
        from partsight.segmentation.edges import EdgeSegmenter

        return EdgeSegmenter
    if name == "selective-search":
        with require_extra("papers", name):
            from partsight.segmentation.selective_search import SelectiveSearchSegmenter

        return SelectiveSearchSegmenter
    raise PartsightError(f"there is no finder {name!r}; choose {LEARNED_SEGMENTER_NAME}, edges or selective-search")


def create_segmenter(spec: str) -> Segmenter | None:
    """Return None for `learned`, whose network depends on the catalog."""
    name, _, settings_text = spec.lower().replace(" ", "").partition(":")
    if name == LEARNED_SEGMENTER_NAME and not settings_text:
        return None
    from pydantic import TypeAdapter, ValidationError

    from partsight.io.validation import format_validation_error

    segmenter_class = _import_segmenter_class(name)
    settings = dict(pair.partition("=")[::2] for pair in settings_text.replace("-", "_").split(",") if pair)
    fields = segmenter_class.__dataclass_fields__
    if unknown_settings := settings.keys() - fields.keys():
        raise PartsightError(f"{name} has no setting {min(unknown_settings)!r}; it has {', '.join(fields)}")
    try:
        return TypeAdapter(segmenter_class).validate_python(settings)
    except ValidationError as error:
        raise PartsightError(f"{name}: {format_validation_error(error)}") from error
