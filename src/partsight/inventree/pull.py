"""Copies parts from the server to the catalog, with their pictures as first examples."""

import tempfile
from collections import Counter
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace
from pathlib import Path

from partsight.catalog import Catalog, PartInfo
from partsight.catalog.validation import validate_link, validate_text
from partsight.enrollment.enrollment import enroll_images
from partsight.errors import CatalogError, ImageError, TeachingError
from partsight.geometry.pyramid import ImagePyramid
from partsight.inventree.client import InvenTreeClient, InvenTreeError
from partsight.inventree.matching import PartMatcher
from partsight.inventree.records import RemotePart
from partsight.io.images import decode_image
from partsight.io.labels import Label, LabeledImage
from partsight.recognizer import Recognizer
from partsight.utils.names import fold_name, validate_name
from partsight.utils.progress import ProgressWrapper, ignore_progress

MAX_PULLED_PARTS = 1000
_MAX_PICTURE_PIXELS = 52_000_000


@dataclass
class PullResult:
    names: list[str] = field(default_factory=list)
    """The catalog's name of each pulled part."""
    example_count: int = 0
    notes: list[str] = field(default_factory=list)
    """What was left out, and why."""


def _convert_part(
    remote: RemotePart, matcher: PartMatcher, parts: dict[str, PartInfo], notes: list[str]
) -> PartInfo | None:
    """Returns the catalog part that matches `remote`, or a new one, with the fields that the server fills."""
    try:
        name = matcher.match_part(remote) or validate_name(matcher.get_label(remote))
        part = parts.get(name, PartInfo(name))
        part = replace(part, description=validate_text(remote.description) or part.description)
        used_labels = {fold_name(label) for one in (part, *parts.values()) for label in (one.name, *one.aliases)}
        if fold_name(remote.ipn) not in used_labels and matcher.is_unique(remote.ipn):
            part = replace(part, aliases=(*part.aliases, validate_name(remote.ipn)))
    except CatalogError as error:
        notes.append(f"id:{remote.id}: not pulled, because {error}")
        return None
    try:
        return replace(part, link=validate_link(remote.link) or part.link)
    except CatalogError as error:
        notes.append(f"{name}: {error}, so it is left out")
        return part


def _enroll_picture(
    recognizer: Recognizer, client: InvenTreeClient, remote: RemotePart, name: str, staging: Catalog
) -> None:
    """Teaches the picture to `staging`, with the networks of `recognizer` and without its workspace."""
    with tempfile.TemporaryDirectory() as directory:
        client.download_picture(remote, path := Path(directory) / "picture")
        pixels = decode_image(path.read_bytes(), "its picture", _MAX_PICTURE_PIXELS)
    images = [LabeledImage(pixels, [Label(name)])]
    result = enroll_images(staging, recognizer.feature_extractor, images, lambda pixels, *_: ImagePyramid(pixels))
    if not result.examples:
        raise InvenTreeError("another part has the same picture")


def _copy_examples(staging: Catalog, catalog: Catalog, model_key: str, notes: list[str]) -> int:
    """Returns the number of copied examples. The caller holds an edit of `catalog`."""
    used_digests = {example.image_digest for example in catalog.list_examples()}
    examples = [example for example in staging.list_examples() if example.image_digest not in used_digests]
    for name in sorted({one.name for one in staging.list_examples()} - {one.name for one in examples}):
        notes.append(f"{name}: has no example, because another part has the same picture")
    images = map(staging.get_image, {example.image_digest for example in examples})
    added = catalog.add_examples("", images, examples)
    entries = {key: staging.read_cache_entry(model_key, key) or {} for key in staging.list_cache_keys(model_key)}
    catalog.write_cache_entries(model_key, entries)
    return len(added)


def pull_parts(
    recognizer: Recognizer,
    client: InvenTreeClient,
    parts: Sequence[RemotePart],
    *,
    progress: ProgressWrapper = ignore_progress,
) -> PullResult:
    """Adds or updates `parts` in one edit. A picture is taught only to a part that has no examples."""
    remote_parts, catalog = list({part.id: part for part in parts}.values()), recognizer.catalog
    if len(remote_parts) > MAX_PULLED_PARTS:
        raise InvenTreeError(f"{len(remote_parts)} parts are selected, and the limit is {MAX_PULLED_PARTS} at a time")
    existing = {part.name: part for part in catalog.list_parts()}
    taught_names = {example.name for example in catalog.list_examples()}
    matcher, updated, result = PartMatcher(client, existing.values()), dict(existing), PullResult()
    picture_uses = Counter(part.image for part in remote_parts)
    with closing(Catalog()) as staging:
        for remote in progress(remote_parts, "Pulling"):
            if not (part := _convert_part(remote, matcher, updated, result.notes)):
                continue
            updated[part.name] = part
            result.names.append(part.name)
            if part.name in taught_names:
                continue
            try:
                if not remote.image or picture_uses[remote.image] > 1:
                    raise InvenTreeError("another part has the same picture" if remote.image else "it has no picture")
                _enroll_picture(recognizer, client, remote, part.name, staging)
            except (InvenTreeError, ImageError) as error:
                result.notes.append(f"{part.name}: has no example, because {error}")
            except TeachingError:
                result.notes.append(f"{part.name}: has no example, because no part was found in its picture")
        changed = [part for name, part in updated.items() if part != existing.get(name)]
        if changed or staging.list_examples():
            with catalog.begin_edit(f"pull {len(result.names)} from InvenTree"):
                catalog.add_parts(part.name for part in changed)
                for part in changed:
                    catalog.describe(
                        part.name,
                        description=part.description,
                        link=part.link,
                        aliases=part.aliases,
                        revision=existing.get(part.name, PartInfo(part.name)).revision,
                        allow_similar=True,
                    )
                model_key = recognizer.feature_extractor.cache_key
                result.example_count = _copy_examples(staging, catalog, model_key, result.notes)
    return result
