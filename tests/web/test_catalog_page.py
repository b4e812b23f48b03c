"""The catalog in real browsers: pushed edits, undo, tuning, a class and InvenTree. All images are rendered."""

import json
import re
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
from inventree_server import TOKEN, MockInvenTree
from pages import save_scene, select_card
from PIL import Image
from rig import TRAY_COUNTS, UNKNOWN_DESIGNS, expand_designs, render_teaching_images
from selenium.webdriver import Keys
from servers import encode_jpeg

from partsight import Recognizer
from partsight.catalog import Catalog
from partsight.synthesis import kinds
from partsight.synthesis.compositor import Compositor
from partsight.synthesis.light import Light
from partsight.synthesis.studio import capture_pixels
from partsight.web.middleware import AccessPolicy
from partsight.workspace import sheet


def test_the_catalog_is_pushed_and_conflicts_are_shown(server, open_tab):
    first, second = (open_tab(f"{url}#catalog") for url in [server.start().url] * 2)
    for tab in (first, second):
        tab.press("Edit", select_card("nut"))
    first.fill("[name=link]", "https://example.org/nut")
    first.fill("[name=height_mm]", "3.2")
    second.fill("[name=description]", "zinc")
    second.press("Save")
    first.wait_for(lambda: first.get_value("[name=description]"), "zinc")
    first.open_url()
    first.press("Save")
    second.expect_text(select_card("nut"), "zinc https://example.org/nut Height: 3.2 mm")
    first.press("Edit", select_card("nut"))
    first.fill("[name=description]", "brass")
    with closing(Catalog("parts.catalog")) as catalog:
        catalog.describe("nut", description="steel")
    first.expect_text(".conflict", "Someone else changed this to “steel”")
    assert first.get_texts("article button:disabled") == ["Save"]
    first.save_screenshot("conflict")
    first.press("Keep mine")
    name = "<img src=x onerror=go()>"
    first.fill("[name=name]", name)
    first.press("Save")
    second.expect_text(select_card(name), "brass")
    first.press("Undo", "header")
    second.expect_text(select_card("nut"), "steel")
    first.press("Edit", select_card("chip"))
    first.fill("[name=description]", "DIP-8")
    second.press("Remove example", select_card("chip"))
    second.press("Merge…", select_card("chip"))
    second.fill("[name=target]", "board")
    second.press("Merge", f"{select_card('chip')} form")
    second.press("Merge", "dialog")
    second.press("Show all 9", select_card("board"))
    second.expect_count(f"{select_card('board')} figure", 9)
    first.expect_text(
        ".conflict", "“chip” was renamed or deleted while you were editing it. You had typed: Description DIP-8"
    )
    second.press("Recent edits")
    second.save_screenshot("catalog")
    server.recognizer.catalog.add_parts(f"M{number} washer" for number in range(1, 998))
    second.expect_text("#catalog h2", "1,000 parts")
    second.fill("#search", "WASHER m9")
    second.wait_for(lambda: second.get_texts("article h2")[:3], ["M9 washer", "M90 washer", "M91 washer"])
    second.press("Show more (85)")
    second.expect_count("article", 48)


def test_photos_and_undo_outlive_a_restart_and_never_touch_another_catalog(server, open_tab):
    centers, _ = save_scene("mixed.png", expand_designs(TRAY_COUNTS))
    with Recognizer("other.catalog") as other:
        other.catalog.add_parts(["pin"])
        for number in range(5):  # so that it has edits with the same ids
            other.catalog.describe("pin", description=str(number))
        revision = other.catalog.revision
    tab = open_tab(server.start().url)
    tab.open_photos("mixed.png")
    tab.tap_image(centers[0])
    tab.press("Remove", "#inspector")
    server.stop()
    tab.expect_text("#connection", "No connection")
    tab.press("Undo")
    tab.expect_text("#toast", "The server does not answer")
    assert (tab.get_texts("#total"), tab.get_texts("#undo:enabled")) == (["9 parts"], ["Undo"])
    tab.save_screenshot("offline")
    server.start("other.catalog")
    tab.expect_counts({}, 10)
    tab.expect_count("#undo:disabled", 1)
    assert server.recognizer.catalog.revision == revision
    server.stop()
    server.start()
    tab.expect_text("#total", "9 parts")
    tab.press("Undo")
    tab.expect_counts(TRAY_COUNTS)


def test_tuning_is_shown_in_every_tab(server, open_tab, monkeypatch):
    """The tuning process is a stub that reports progress, and then a result once the file `finish` exists."""
    progress = json.dumps({"event": "progress", "fraction": 0.35, "stage": "training"})
    result = json.dumps({"event": "result", "accepted": False, "message": "F1 0.9 before, 0.9 after"})
    wait = "while not os.path.exists('finish'): time.sleep(0.05)"
    program = f"import os, time\nprint({progress!r}, flush=True)\n{wait}\nprint({result!r})"
    popen = subprocess.Popen
    monkeypatch.setattr(subprocess, "Popen", lambda _, **options: popen([sys.executable, "-c", program], **options))
    first, second = (open_tab(f"{url}#catalog") for url in [server.start().url] * 2)
    first.press("Tune")
    second.expect_text("#tuning", "Tuning, 35%: training")
    second.save_screenshot("tuning")
    second.press("Cancel")
    first.expect_text("#tuning", "Tuning was canceled")
    first.press("Tune")
    second.expect_text("#tuning", "35%")
    server.stop()
    server.start()
    second.expect_text("#tuning", "Tuning adapts the networks")
    Path("finish").touch()
    second.press("Tune")
    first.expect_text("#tuning", "Tuning did not improve recognition, so nothing has changed.")


def test_a_class_shares_the_catalog_and_measures(server, open_tab):
    paper = np.array(sheet.render_sheet().convert("L").reduce(5)) * 0.8 + 10
    table = np.pad(paper, ((0, 0), (0, 260)), constant_values=214)
    compositor = Compositor(np.dstack([table] * 3), Light(np.random.default_rng(3)))
    for center in ((500, 400), (paper.shape[1] + 130, 400)):
        compositor.place_sprite(kinds.build_sprite("screw", 1), center, 160, 0)
    Image.fromarray(capture_pixels(compositor)).save("sheet.png")
    server.start(access=AccessPolicy(tokens=("look-token", "teach-token")))
    teacher = open_tab(f"{server.url}?token=teach-token")
    teacher.open_url(f"{server.url}?token=look-token")
    teacher.press("Share")
    teacher.expect_text("dialog", "?token=look-token")
    teacher.save_screenshot("share")
    teacher.press("Show the teacher's code")
    teacher.expect_text("dialog", "?token=teach-token")
    student = open_tab(f"http://localhost:{server.port}/?token=look-token")  # another host has other cookies
    student.open_photos("tray.png")
    server.recognizer.catalog.describe("nut", description="M4, zinc")
    student.expect_text("#counts", "nut M4, zinc")
    student.open_photos("sheet.png")
    student.expect_text("#summary", "1 part 1 outside")
    student.expect_count(".boundary, .outside", 2)
    student.tap_image((500, 400))

    def get_length():
        return float(re.search(r"Size ([\d.]+) × [\d.]+ ± [\d.]+ mm", student.get_texts("#inspector")[0])[1])

    student.expect_text("#inspector", "Size")
    length = get_length()
    assert length == pytest.approx(40, abs=2)
    assert student.get_texts("#inspector form, #undo") == []
    student.save_screenshot("measuring")
    student.fill("#bar-length", "90" + Keys.TAB)
    student.wait_for(get_length, pytest.approx(0.9 * length, abs=1))
    server.stop()
    server.start(access=AccessPolicy(tokens=("new-look-token", "new-teach-token")))
    student.expect_text("h2", "Scan the QR code again")
    student.save_screenshot("expired")


def test_inventree_is_written_only_after_confirmation(server, open_tab, monkeypatch):
    with closing(MockInvenTree()) as inventree:
        for name, value in {
            "INVENTREE_API_HOST": inventree.url,
            "INVENTREE_API_TOKEN": TOKEN,
            "no_proxy": "127.0.0.1,localhost",
        }.items():
            monkeypatch.setenv(name, value)
        location, assembly = inventree.add_location("Lab/Drawer"), inventree.add_part("Starter kit", assembly=True)
        part_ids = {name: inventree.add_part(name) for name in TRAY_COUNTS}
        for name, count in TRAY_COUNTS.items():
            inventree.add_bom_line(assembly, part_ids[name], count)
        nuts, *screws = (inventree.add_stock(part_ids[name], location, 9) for name in ("nut", "screw", "screw"))
        inventree.add_part("gear", encode_jpeg(render_teaching_images(UNKNOWN_DESIGNS[0], 1)[0]), IPN="G-1")
        tab = open_tab(server.start().url)
        tab.open_photos("tray.png")
        tab.press("InvenTree BOM…")
        tab.press("Starter kit")
        tab.expect_text("#verdict", "✓ Kit complete")
        tab.press("Count stock…")
        tab.wait_for(lambda: len(tab.get_rectangles("dialog option")), 2)
        tab.run_script("document.querySelector('dialog select').selectedIndex = 1")
        tab.press("Compare")
        tab.expect_text("dialog tr", "nut 9 4")
        tab.expect_text("dialog tr", "screw Not written")
        assert set(inventree.get_quantities().values()) == {9}
        tab.save_screenshot("stock")
        tab.press("Write 1 count")
        tab.expect_text("dialog", "✓ Wrote 1 count")
        assert inventree.get_quantities() == {nuts: 4} | dict.fromkeys(screws, 9)
        tab.press("Close", "dialog")
        tab.press("Catalog")
        tab.press("Pull from InvenTree…")
        tab.fill("dialog [type=search]", "gear" + Keys.ENTER)
        tab.expect_count("dialog li", 1)
        tab.press("gear", "dialog")
        tab.save_screenshot("pull")
        tab.press("Pull 1 part")
        tab.expect_text("dialog", "✓ Pulled gear")
        tab.press("Close", "dialog")
        tab.expect_text(select_card("gear"), "1 example")
        tab.press("Undo", "header")
        tab.expect_count(select_card("gear"), 0)
