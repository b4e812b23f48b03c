"""Edits from a stale view, or for another catalog, must not change or lose anything."""

import shutil
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest

from partsight import Recognizer
from partsight.catalog import Catalog, Correction, CorrectionKind, Example, PartInfo, StoredImage, StoredMask
from partsight.errors import CatalogError, ConflictError, NameConflictError

FIXTURE_DIRECTORY = Path(__file__).parent


def add_example(catalog, name, gray_level):
    image = StoredImage.from_pixels(np.full((8, 8, 3), gray_level, np.uint8), "photo.png")
    return catalog.add_examples(f"teach {name}", [image], [Example(0, name, image.digest, (1, 1, 4, 4))])[0]


@pytest.fixture
def catalog(tmp_path):
    with closing(Catalog(tmp_path / "parts.catalog")) as catalog:
        add_example(catalog, "M3 nut", 1)
        add_example(catalog, "bolt", 2)
        yield catalog


def test_stale_edits_of_different_fields_both_hold_and_of_one_field_conflict(catalog):
    revision = catalog.get_part("bolt").revision
    catalog.describe("bolt", description="zinc", revision=revision)
    catalog.describe("bolt", link="https://example.org", height_mm=0, revision=revision)
    for edit_part in (
        lambda: catalog.describe("bolt", description="brass", revision=revision),
        lambda: catalog.describe("bolt", clear_height=True, revision=revision),
        lambda: catalog.rename("bolt", "screw", revision=revision),
        lambda: catalog.forget("bolt", revision=revision),
    ):
        with pytest.raises(ConflictError, match="another edit has changed its"):
            edit_part()
    assert catalog.get_part("bolt") == PartInfo("bolt", "zinc", "https://example.org", (), 0)


def test_an_example_id_is_not_reused_after_undo_or_erasing(catalog):
    example_ids = [add_example(catalog, "a", 3).id]
    catalog.undo()
    example_ids.append(add_example(catalog, "b", 4).id)
    catalog.forget("b")
    catalog.erase_history()
    assert [*example_ids, add_example(catalog, "c", 5).id] == [3, 4, 5]


def test_an_undo_is_refused_in_another_catalog_and_in_a_diverged_backup(catalog, tmp_path):
    backup_path = shutil.copy(catalog.path, tmp_path / "backup.catalog")
    catalog.forget("bolt")
    edit = catalog.last_edit
    with closing(Catalog(backup_path)) as backup, closing(Catalog()) as other:
        add_example(backup, "washer", 3)
        for gray_level in range(3):
            add_example(other, "washer", gray_level)
        for wrong_catalog in (backup, other):
            with pytest.raises(ConflictError, match="not in this catalog"):
                wrong_catalog.undo(edit.id, token=edit.token)
            assert wrong_catalog.last_edit_id == edit.id
        with pytest.raises(ConflictError, match="another catalog"):
            other.check_identity(catalog.identity)
    assert catalog.undo(edit.id, token=edit.token) == "forget bolt"


def test_nested_edits_are_one_undo_that_keeps_a_later_example(catalog):
    with catalog.begin_edit("import"):
        catalog.add_parts(["washer", "pin"])
        catalog.describe("washer", description="zinc")
        catalog.describe("bolt", description="brass")
    edit = catalog.last_edit
    add_example(catalog, "washer", 3)
    assert catalog.undo(edit.id) == "import"
    assert catalog.list_parts() == [PartInfo("M3 nut"), PartInfo("bolt"), PartInfo("washer", "zinc")]


@pytest.mark.parametrize("name", ["m3 NUT", "M3nut", "DIN 934", "din934"])
def test_a_similar_name_needs_confirmation(catalog, name):
    catalog.describe("M3 nut", aliases=["DIN 934"])
    assert (catalog.find_similar_name(name), catalog.find_similar_name("M3 nut")) == ("M3 nut", None)
    with pytest.raises(NameConflictError) as raised:
        catalog.rename("bolt", name)
    assert raised.value.existing_name == "M3 nut"
    catalog.rename("bolt", name, allow_similar=True)
    assert catalog.get_part(name).name == name


def test_an_undo_cannot_restore_a_correction_whose_part_was_renamed(catalog):
    mask = StoredMask(np.full((2, 3), 255, np.uint8), (1.5, 2), 2)
    catalog.add_corrections("digest", b"signature", [Correction(CorrectionKind.PART, mask, "bolt")])
    catalog.clear_corrections("digest")
    edit = catalog.last_edit
    catalog.rename("bolt", "screw")
    with pytest.raises(CatalogError, match="renamed or forgotten"):
        catalog.undo(edit.id)


def test_a_height_survives_a_rename_and_reaches_the_pipeline(run_cli, taught_recognizer):
    run_cli("parts", "describe", "nut", "--height", 3.2)
    assert "--allow-similar" in run_cli("parts", "rename", "nut", "Chip", status=2).stderr
    assert "from 0 to 1000 mm" in run_cli("parts", "describe", "nut", "--height", "nan", status=2).stderr
    taught_recognizer.catalog.rename("nut", "M4 nut")
    assert taught_recognizer.get_pipeline().heights_mm == {"M4 nut": 3.2}


def test_a_catalog_of_format_3_opens_whole(tmp_path):
    """The image has two nuts and a screw. One nut was named, the other removed, the screw split, and all accepted."""
    with Recognizer(shutil.copy(FIXTURE_DIRECTORY / "format-3.catalog", tmp_path)) as recognizer:
        assert recognizer.catalog.list_parts() == [PartInfo("nut", height_mm=3.2)]
        result = recognizer.open_photo(FIXTURE_DIRECTORY / "format-3.png").process()
        assert (result.scene.total, len(result.removed_boxes), result.is_accepted) == (3, 1, True)
        assert recognizer.catalog.undo() == "accept a count of 3"


@pytest.mark.parametrize("file_name", ["format-1.catalog", "format-2.catalog", "tuned-0.3.1.catalog"])
def test_a_migrated_catalog_continues_its_example_ids_and_has_edit_tokens(tmp_path, file_name):
    with closing(Catalog(shutil.copy(FIXTURE_DIRECTORY / file_name, tmp_path))) as catalog:
        edits, last_example = catalog.list_edits(), catalog.list_examples()[-1]
        assert len({catalog.identity, *(edit.token for edit in edits)}) == len(edits) + 1
        assert add_example(catalog, "new", 1).id > last_example.id
