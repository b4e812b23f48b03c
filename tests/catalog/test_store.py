import shutil
import sqlite3
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from rig import PART_DESIGNS, STUDIO

from partsight import Recognizer
from partsight.catalog import Catalog, Example, PartInfo, StoredImage, TunedModels
from partsight.catalog.cache_keys import GALLERY_SUMMARY_KEY, build_example_key
from partsight.errors import CatalogError


def add_example(catalog, name, gray_level):
    image = StoredImage.from_pixels(np.full((8, 8, 3), gray_level, np.uint8), "photo.png")
    return catalog.add_examples(f"teach {name}", [image], [Example(0, name, image.digest, (1, 1, 4, 4))])


def read_state(catalog):
    return (
        catalog.list_parts(),
        catalog.list_examples(),
        [catalog.get_image(example.image_digest) for example in catalog.list_examples()],
    )


@pytest.fixture
def catalog():
    with closing(Catalog()) as catalog:
        add_example(catalog, "nut", 1)
        add_example(catalog, "bolt", 2)
        yield catalog


names = st.sampled_from(["a", "b", "ねじ", "'; DROP TABLE parts; --"])
edits = st.one_of(
    st.tuples(st.just(add_example), names, st.integers(0, 255)),
    st.tuples(st.just(lambda catalog, old, new: catalog.rename(old, new, merge=True)), names, names),
    st.tuples(
        st.just(lambda catalog, name, text: catalog.describe(name, description=text, aliases=[text])), names, names
    ),
    st.tuples(st.just(Catalog.forget), names),
    st.tuples(st.just(Catalog.forget_example), st.integers(1, 4)),
)


@given(st.lists(edits, max_size=15))
def test_undo_restores_every_earlier_state(steps):
    with closing(Catalog()) as catalog:
        history = []
        for edit, *arguments in steps:
            before, revision = read_state(catalog), catalog.revision
            with suppress(CatalogError):
                edit(catalog, *arguments)
            if catalog.revision != revision:
                history.append(before)
            else:
                assert read_state(catalog) == before
        for before in reversed(history):
            catalog.undo()
            assert read_state(catalog) == before
        with pytest.raises(CatalogError, match="nothing to undo"):
            catalog.undo()


def test_renaming_onto_a_name_needs_merge_and_loses_nothing(catalog):
    catalog.describe("nut", description="zinc", aliases=["N1"])
    catalog.describe("bolt", description="M3", link="https://example.org/bolt")
    with pytest.raises(CatalogError, match="--merge"):
        catalog.rename("nut", "bolt")
    catalog.rename("nut", "bolt", merge=True)
    assert catalog.list_parts() == [PartInfo("bolt", "M3; zinc", "https://example.org/bolt", ("N1",))]
    assert [example.name for example in catalog.list_examples()] == ["bolt", "bolt"]


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda catalog: catalog.forget("Nut"), "did you mean 'nut'"),
        (lambda catalog: catalog.forget_example(1, part_name="bolt"), "no example 1 of 'bolt'"),
        (lambda catalog: catalog.rename("nut", "  "), "needs 1 to 200 characters"),
        (lambda catalog: catalog.rename("nut", "a\x1b[2J"), "not text"),
        (lambda catalog: catalog.rename("nut", "(unknown)"), "reserved"),
        (lambda catalog: catalog.describe("nut", aliases=["( Unknown )"]), "reserved"),
        (lambda catalog: catalog.describe("nut", link="javascript:alert(1)"), "must start with http"),
        (lambda catalog: catalog.describe("nut", aliases=["bolt"]), "already stands for 'bolt'"),
    ],
)
def test_an_invalid_edit_reports_its_cause(catalog, edit, message):
    with pytest.raises(CatalogError, match=message):
        edit(catalog)


def execute_sql(path, statement):
    with closing(sqlite3.connect(path)) as connection:
        connection.execute(statement)


@pytest.mark.parametrize("kind", ["text", "one byte", "other database", "newer", "cut short"])
def test_a_foreign_or_damaged_file_is_rejected_and_unchanged(run_cli, working_directory, kind):
    path = working_directory / "parts.catalog"
    if kind == "newer":
        execute_sql(path, "PRAGMA user_version = 99")
    elif kind == "other database":
        path.unlink()
        execute_sql(path, "CREATE TABLE songs (title)")
    else:
        path.write_bytes(
            {"text": b"name,quantity\n" * 20, "one byte": b"\n", "cut short": path.read_bytes()[:9000]}[kind]
        )
    before = path.read_bytes()
    commands = [["teach", "tray.png", "--name", "x"], ["find", "tray.png"], ["parts", "undo"]]
    for command in commands if kind == "cut short" else commands[:1]:  # the other kinds fail as the file is opened
        message = run_cli(*command, status=2).stderr
        assert message.startswith("parts.catalog: ")
        assert ("newer" in message) == (kind == "newer")
    assert path.read_bytes() == before


def test_a_teach_that_is_killed_while_it_writes_changes_nothing(working_directory):
    with closing(Catalog("parts.catalog")) as catalog:
        before = read_state(catalog)
    program = """
import os
from partsight import Recognizer
from partsight.catalog import Catalog
def exit_abruptly(catalog, *_):
    assert len(catalog.list_parts()) == 5
    catalog._database._connection.execute("INSERT INTO cache VALUES ('', '', randomblob(9000000))")  # reaches the disk
    os._exit(9)
Catalog.write_cache_entries = exit_abruptly
Recognizer("parts.catalog").teach("new", "tray.png")
"""
    assert subprocess.run([sys.executable, "-c", program], check=False).returncode == 9
    with closing(Catalog("parts.catalog")) as catalog:
        assert read_state(catalog) == before


def test_a_full_disk_changes_nothing(taught_recognizer):
    before = read_state(taught_recognizer.catalog)
    taught_recognizer.catalog._execute("PRAGMA max_page_count = 1")  # SQLite then acts as on a full disk
    with pytest.raises(CatalogError, match="full"):
        taught_recognizer.teach("new", "tray.png")
    assert read_state(taught_recognizer.catalog) == before


def test_reading_creates_no_file(tmp_path):
    with closing(Catalog(tmp_path / "new.catalog")) as catalog:
        assert catalog.list_parts() == []
    assert list(tmp_path.iterdir()) == []


def test_a_catalog_of_format_1_opens_whole(tmp_path):
    path = shutil.copy(Path(__file__).with_name("format-1.catalog"), tmp_path)
    with Recognizer(path) as recognizer:
        assert recognizer.catalog.list_parts() == [
            PartInfo("chip"),
            PartInfo("écrou", "M4, zinc", "https://example.org/nut", ("DIN 934",)),
        ]
        assert (len(recognizer.catalog.list_examples()), len(recognizer.catalog.list_background_digests())) == (4, 1)
        assert recognizer.find(STUDIO.render_image([PART_DESIGNS["nut"], PART_DESIGNS["chip"]], 0)).counts() == {
            "chip": 1,
            "écrou": 1,
        }
        assert recognizer.catalog.undo() == "rename nut to écrou"


def read_format_version(path):
    with closing(sqlite3.connect(path)) as database:
        return database.execute("PRAGMA user_version").fetchone()[0]


def test_format_1_is_migrated_once_on_open(tmp_path):
    path = Path(shutil.copy(Path(__file__).with_name("format-1.catalog"), tmp_path))
    assert read_format_version(path) == 1
    with closing(Catalog(path)) as catalog:
        assert (read_format_version(path), len(catalog.list_examples()), catalog.get_planes()) == (3, 4, {})
    migrated_content = path.read_bytes()
    Catalog(path).close()
    assert path.read_bytes() == migrated_content


def test_a_read_only_format_1_file_is_migrated_in_memory_and_rejects_edits(tmp_path, monkeypatch):
    path = Path(shutil.copy(Path(__file__).with_name("format-1.catalog"), tmp_path))
    original_content, connect = path.read_bytes(), sqlite3.connect

    def connect_read_only(target, **options):  # file permissions would not restrict root
        return connect(f"{path.as_uri()}?mode=ro" if target == path else target, uri=True, **options)

    monkeypatch.setattr(sqlite3, "connect", connect_read_only)
    with closing(Catalog(path)) as catalog:
        assert (len(catalog.list_examples()), catalog.list_negative_examples()) == (4, [])
        with pytest.raises(CatalogError, match="readonly"):
            catalog.forget("chip")
    assert path.read_bytes() == original_content


def test_a_catalog_of_format_2_opens_whole(tmp_path):
    """Its one tuning holds placeholders for the networks, which would take 4 MB."""
    with Recognizer(shutil.copy(Path(__file__).with_name("format-2.catalog"), tmp_path)) as recognizer:
        catalog = recognizer.catalog
        assert catalog.get_tuned_models() == TunedModels(b"finder", b"describer", {1: 0.5})
        with pytest.raises(CatalogError, match="tune --undo"):
            recognizer.warm_up()
        catalog.drop_tuned_models()
        assert (len(catalog.list_examples()), len(catalog.list_negative_examples()), len(catalog.get_planes())) == (
            2,
            1,
            2,
        )
        planes = map(recognizer.gallery.feature_cache.get_plane, catalog.get_planes())
        assert [plane.to_mm((8, 4)).tolist() for plane in planes] == [[[2, 1]]] * 2
        assert recognizer.find(STUDIO.render_image([PART_DESIGNS["nut"]], 0)).counts() == {"nut": 1}


def test_a_cache_of_other_networks_is_rebuilt_once_and_with_progress(tmp_path):
    path, batch_sizes = shutil.copy(Path(__file__).with_name("format-1.catalog"), tmp_path), []
    for _ in range(2):
        with Recognizer(path) as recognizer, recognizer.catalog.write_transaction():
            recognizer.warm_up(lambda items, _title: batch_sizes.append(len(items)) or items)
            digests = {example.image_digest for example in recognizer.catalog.list_examples()}
    assert len(batch_sizes) == 1
    assert batch_sizes[0] >= len(digests) > 0


def test_a_missing_file_is_reported_until_the_first_edit(tmp_path):
    with closing(Catalog(tmp_path / "typo.catalog")) as catalog, closing(Catalog()) as in_memory:
        assert (catalog.is_missing, in_memory.is_missing) == (True, False)
        with pytest.raises(CatalogError, match=r"typo\.catalog: does not exist"):
            catalog.check_exists()
        add_example(catalog, "nut", 1)
        assert not catalog.is_missing


def test_concurrent_enrollments_of_one_image_leave_no_part_without_examples(tmp_path):
    barrier = threading.Barrier(2)

    def enroll_image(name):
        with closing(Catalog(tmp_path / "parts.catalog")) as catalog:
            barrier.wait(20)
            return add_example(catalog, name, 1)

    with ThreadPoolExecutor(2) as pool:
        futures = [pool.submit(enroll_image, name) for name in ("nut", "bolt")]
    (error,) = filter(None, (future.exception() for future in futures))
    with closing(Catalog(tmp_path / "parts.catalog")) as catalog:
        (part,), (example,) = catalog.list_parts(), catalog.list_examples()
        assert part.name == example.name
        assert str(error).endswith(f"because it is taught as {part.name!r}")
        assert add_example(catalog, part.name, 1) == []


def fill_catalog_and_forget_part(catalog):
    """Returns the stored image of the forgotten part."""
    add_example(catalog, "nut", 1)
    (example,) = add_example(catalog, "prototype", 2)
    image = catalog.get_image(example.image_digest)
    arrays = {"crop": np.frombuffer(b"prototype pixels", np.uint8)}
    keys = [image.digest, build_example_key(example), GALLERY_SUMMARY_KEY]
    catalog.write_cache_entries("model", dict.fromkeys(keys, arrays))
    catalog.write_cache_entries("model", {build_example_key(catalog.list_examples()[0]): {"crop": np.zeros(1)}})
    catalog.add_tuned_models(TunedModels(b"prototype weights", b"", {}))
    catalog.add_tuned_models(TunedModels(b"segmenter", b"embedder", {1: 0.5, example.id: 2.0}))
    catalog.forget("prototype")
    return image


def assert_only_current_state_is_stored(path, forgotten_image):
    assert forgotten_image.jpeg not in path.read_bytes()
    assert forgotten_image.digest.encode() not in path.read_bytes()
    assert b"prototype" not in path.read_bytes()
    with closing(Catalog(path)) as catalog:
        assert [example.name for example in catalog.list_examples()] == ["nut"]
        assert catalog.get_tuned_models() == TunedModels(b"segmenter", b"embedder", {1: 0.5})
        assert catalog.list_cache_keys("model") == {build_example_key(catalog.list_examples()[0])}
        with pytest.raises(CatalogError, match="history was erased"):
            catalog.undo()


def test_an_export_omits_forgotten_parts_and_leaves_the_original_unchanged(tmp_path):
    with closing(Catalog(tmp_path / "parts.catalog")) as catalog:
        forgotten_image = fill_catalog_and_forget_part(catalog)
        assert forgotten_image.jpeg in catalog.path.read_bytes()
        catalog.export_to(tmp_path / "copy.catalog")
        assert catalog.undo() == "forget prototype"
    assert_only_current_state_is_stored(tmp_path / "copy.catalog", forgotten_image)


def test_erasing_the_history_removes_forgotten_parts_from_the_file(tmp_path):
    with closing(Catalog(tmp_path / "parts.catalog")) as catalog:
        forgotten_image = fill_catalog_and_forget_part(catalog)
        assert catalog.erase_history() == 1
    assert_only_current_state_is_stored(tmp_path / "parts.catalog", forgotten_image)


@given(st.lists(edits, max_size=10), names)
def test_erasing_the_history_keeps_the_state_and_later_edits_can_be_undone(steps, name):
    with closing(Catalog()) as catalog:
        revisions = {catalog.revision}
        for edit, *arguments in steps:
            with suppress(CatalogError):
                edit(catalog, *arguments)
            revisions.add(catalog.revision)
        before = read_state(catalog)
        catalog.erase_history()
        assert read_state(catalog) == before
        assert catalog.revision not in revisions
        with suppress(CatalogError):
            add_example(catalog, name, 0)
            catalog.undo()
        assert read_state(catalog) == before
