import errno
import os

import numpy as np
import pytest
from PIL import Image

from partsight.errors import OutputError
from partsight.io.outputs import OutputPolicy, has_signature, save_drawing, write_atomically, write_text_file


def test_a_failed_write_names_the_file_and_leaves_it_unchanged(tmp_path):
    path = tmp_path / "report.json"
    path.write_text("old")

    def write_to_full_disk():
        with write_atomically(path) as temporary_path:
            temporary_path.write_text("partial")
            raise OSError(errno.ENOSPC, "No space left on device")

    with pytest.raises(OutputError, match=r"report\.json: cannot be written \(No space left"):
        write_to_full_disk()
    assert (path.read_text(), list(tmp_path.iterdir())) == ("old", [path])


def test_an_atomic_write_keeps_links_and_permissions(tmp_path):
    target, link = tmp_path / "target", tmp_path / "link"
    target.touch(0o600)
    link.symlink_to(target)
    mode = target.stat().st_mode
    write_text_file(link, "new")
    assert (link.is_symlink(), target.read_text(), target.stat().st_mode) == (True, "new", mode)


def test_only_regular_files_are_replaced(tmp_path):
    with pytest.raises(OutputError, match="not a regular file"):
        write_text_file(tmp_path, "text")


@pytest.mark.parametrize("suffix", [".png", ".jpg", ".gif"])
def test_a_drawing_decodes_and_is_replaceable_until_it_is_edited(tmp_path, suffix):
    path = tmp_path / f"drawing{suffix}"
    save_drawing(Image.new("L", (8, 8), 100), path)
    OutputPolicy().check_file(path)
    with Image.open(path) as image:
        edited_image = image.convert("L")
    assert (np.asarray(edited_image) == 100).all()
    edited_image.save(path)
    assert not has_signature(path)
    with pytest.raises(OutputError, match="--force"):
        OutputPolicy().check_file(path)
    OutputPolicy(force=True).check_file(path)


@pytest.mark.parametrize("create_link", [os.link, os.symlink])
def test_an_input_is_protected_under_any_name_even_with_force(tmp_path, create_link):
    (tmp_path / "photo.png").touch()
    create_link(tmp_path / "photo.png", tmp_path / "alias.png")
    with pytest.raises(OutputError, match="is an input"):
        OutputPolicy(force=True, inputs=[tmp_path / "photo.png", None]).check_file(tmp_path / "alias.png")


def write_files(directory, *names, force=False, remove_previous=False):
    with OutputPolicy(force=force).open_directory(directory, ["*.txt"], remove_previous=remove_previous):
        for name in names:
            (directory / name).write_text("generated")


def test_an_output_directory_replaces_only_unedited_generated_files(tmp_path):
    (tmp_path / "notes.md").write_text("mine")
    write_files(tmp_path, "a.txt", "b.txt")
    write_files(tmp_path, "a.txt", remove_previous=True)
    assert not (tmp_path / "b.txt").exists()
    (tmp_path / "a.txt").write_text("corrected")
    with pytest.raises(OutputError, match=r"a\.txt: exists"):
        write_files(tmp_path, "a.txt")
    assert [(tmp_path / name).read_text() for name in ("a.txt", "notes.md")] == ["corrected", "mine"]


def test_force_neither_deletes_nor_adopts_files_that_are_not_written(tmp_path):
    (tmp_path / "mine.txt").write_text("mine")
    write_files(tmp_path, "a.txt", force=True, remove_previous=True)
    with pytest.raises(OutputError, match=r"mine\.txt: exists"):
        write_files(tmp_path, "a.txt", remove_previous=True)
    assert (tmp_path / "mine.txt").read_text() == "mine"
