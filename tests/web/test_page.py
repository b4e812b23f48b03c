"""The page in real browsers, on rendered photos.

ALL_BROWSERS=1 runs each browser at both sizes. SCREENSHOTS=DIRECTORY saves an image of each state.
"""

import itertools
import re
from pathlib import Path

import cv2
import numpy as np
from pages import TRAY_LIST, get_zoom, save_scene, teach_selection
from PIL import Image
from rig import PART_DESIGNS, TRAY_COUNTS, UNKNOWN_DESIGNS, expand_designs, render_tray
from selenium.webdriver import ActionChains, Keys
from selenium.webdriver.common.actions.wheel_input import ScrollOrigin
from servers import wait_until

from partsight.synthesis.studio import Studio


def test_an_untaught_tray_is_named_once_for_each_group(server, open_tab):
    nut, chip = PART_DESIGNS["nut"], PART_DESIGNS["chip"]
    centers, _ = save_scene("new.png", [nut] * 5 + [chip] * 3)
    tab = open_tab(server.start("new.catalog").url)
    tab.save_screenshot("welcome")
    tab.open_photos("new.png")
    tab.expect_text("#total", "8 parts")
    assert tab.get_texts("#review li") == ["?1 · 5 unknown parts", "?2 · 3 unknown parts"]
    tab.save_screenshot("groups")
    tab.tap_image(centers[5])
    tab.expect_text("#inspector h2", "Unknown × 3")
    tab.tap_image(centers[0])
    tab.expect_text("#inspector h2", "Unknown × 5")
    tab.press("Select this part", "#similar .row")
    tab.expect_text("#inspector h2", "Unknown × 4")
    tab.save_screenshot("inspector")
    tab.press("Select this part", "#similar .row")
    teach_selection(tab, "hex nut")
    tab.expect_counts({"hex nut": 5}, 3)
    tab.expect_text("#inspector h2", "Unknown × 3")
    tab.fill("#name", "Hex  Nut")
    tab.press("Teach", wait=False)
    tab.expect_text("dialog", "resembles a name of the part “hex nut”")
    tab.save_screenshot("similar-name")
    tab.press("Close", "dialog")
    teach_selection(tab, "chip")
    tab.expect_counts({"hex nut": 5, "chip": 3})
    tab.save_screenshot("counted")
    tab.press("Undo")
    tab.expect_counts({"hex nut": 5}, 3)
    tab.press("Every part here is taught")
    tab.expect_counts({"hex nut": 8})


def test_corrections_hold_after_a_reload_and_a_rename(server, open_tab):
    centers, boxes = save_scene("mixed.png", expand_designs(TRAY_COUNTS))
    tab = open_tab(server.start().url)
    tab.open_photos("mixed.png")
    tab.tap_image(centers[0])
    tab.press("Split in 2")
    tab.expect_text("#total", "11 parts")
    parts = server.recognizer.find("mixed.png").parts
    first, second = sorted((part.center for part in parts), key=lambda point: np.hypot(*(point - centers[0])))[:2]
    tab.tap_image(first)
    tab.press("Join…")
    tab.tap_image(second)
    tab.expect_text("#total", "10 parts")
    tab.press("Undo")
    tab.press("Undo")
    tab.tap_image(centers[0])
    tab.press("Cut…")
    tab.save_screenshot("cut")
    x, y, width, height = boxes[0]
    tab.drag_on_image((x + width / 2, y - 2), (x + width / 2, y + height + 2))
    tab.expect_text("#total", "11 parts")
    tab.press("Add part")
    tab.drag_on_image((x, y), (x + width, y + height))
    tab.save_screenshot("add")
    tab.fill("#name", "board" + Keys.ENTER)
    tab.expect_counts(TRAY_COUNTS)
    tab.wait_until_idle()
    tab.tap_image(centers[0])
    tab.press("Select…")
    tab.tap_image(centers[1])
    tab.press("Remove 2")
    tab.tap_image(centers[2])
    tab.press("screw", "#inspector")
    tab.expect_counts({"nut": 4, "screw": 4})
    server.recognizer.catalog.rename("screw", "bolt")
    tab.open_url()
    tab.expect_counts({"nut": 4, "bolt": 4})
    assert server.recognizer.find("mixed.png").counts() == {"nut": 4, "bolt": 4}
    assert tab.get_texts("#counts .alert") == []


def test_a_crowd_is_zoomed_and_its_labels_keep_their_size(server, open_tab):
    centers, _ = save_scene("crowd.png", [PART_DESIGNS["screw"]] * 56, studio=Studio(1600, 1200))
    server.start().recognizer.catalog.rename("screw", "M4 x 30 cap screw")
    tab = open_tab()
    tab.open_photos("crowd.png")
    labels, initial_zoom = tab.get_rectangles("#labels rect"), get_zoom(tab)
    assert len(labels) + len(tab.get_rectangles("#labels .dot")) == len(tab.get_rectangles(".part")) >= 54
    for a, b in itertools.combinations(labels, 2):
        assert min(a["right"], b["right"]) <= max(a["x"], b["x"]) or min(a["bottom"], b["bottom"]) <= max(
            a["y"], b["y"]
        )
    (stage,) = tab.get_rectangles("#stage")
    assert sum(label["width"] * label["height"] for label in labels) < 0.12 * stage["width"] * stage["height"]
    tab.save_screenshot("crowd")
    x, y = tab.convert_to_screen((800, 600))
    if tab.size == "phone":
        tab.perform_gesture(*([(x + sign * offset, y) for offset in (20, 50, 100)] for sign in (-1, 1)))
    else:
        ActionChains(tab.driver).scroll_from_origin(ScrollOrigin.from_viewport(int(x), int(y)), 0, -700).perform()
    tab.wait_for(lambda: get_zoom(tab) > 2 * initial_zoom)
    tab.expect_text("#labels text", "M4 x 30 cap screw")
    assert {round(label["height"]) for label in labels + tab.get_rectangles("#labels rect")} == {18}
    tab.tap_image(min(centers, key=lambda center: np.hypot(*(center - (800, 600)))))
    tab.expect_count(".part.selected", 1)
    tab.save_screenshot("zoomed")
    tab.press("Close")
    tab.press("Fit")
    tab.press("Overlay")
    tab.expect_count(".part, #labels", 0)
    tab.perform_gesture([tab.convert_to_screen((10, 10))], repeat_count=2)
    tab.wait_for(lambda: round(get_zoom(tab) / initial_zoom, 1), 2)


def test_photos_add_up_and_a_doubtful_count_is_accepted(server, open_tab, browser):
    centers, _ = save_scene("gear.png", [UNKNOWN_DESIGNS[0], PART_DESIGNS["nut"], PART_DESIGNS["board"]])
    cut_x = round(centers[2][0])
    with Image.open("gear.png") as image:
        image.crop((0, 0, cut_x, image.height) if cut_x > 320 else (cut_x, 0, *image.size)).save("cut.png")
    Path("copy.png").write_bytes(Path("tray.png").read_bytes())
    Path("notes.jpg").write_text("text")
    Path("kit.csv").write_text(TRAY_LIST)
    Path("bad.csv").write_text("name,quantity\nnut,many\n")
    tab = open_tab(server.start().url)
    tab.drop_files("tray.png", "notes.jpg", "gear.png", "copy.png", "kit.csv")
    tab.expect_counts(TRAY_COUNTS | {"nut": 5, "board": 2}, 1)
    tab.expect_text("#toast", "notes.jpg: is not a photo")
    tab.expect_text("#toast", "copy.png: is the same picture as tray.png")
    tab.expect_text("#verdict", "✗ Kit: 2 extra")
    tab.save_screenshot("several-photos")
    tab.press("Dismiss")
    tab.press("Download CSV")
    csv_path = browser.download_directory / "counts.csv"
    wait_until(lambda: csv_path.exists() and csv_path.stat().st_size)
    assert csv_path.read_text().endswith("nut,5,\nscrew,3,\n(unknown),1,\n")
    tab.press("Show gear.png")
    tab.tap_image(centers[0])
    tab.press("Remove", "#inspector")
    tab.expect_text("#total", "12 parts")
    tab.press("Remove gear.png")
    tab.expect_text("#verdict", "✓ Kit complete")
    tab.run_script("document.querySelector('aside').scrollTo(0, 1e6)")
    (stage,), *others = map(tab.get_rectangles, ("#stage", "#total", "#verdict"))
    assert all(0 <= one["y"] < one["bottom"] <= 780 for one in (stage, *itertools.chain(*others)))
    tab.save_screenshot("kit-complete")
    tab.open_photos("notes.jpg")
    tab.expect_counts(TRAY_COUNTS)
    tab.drop_files("bad.csv")
    tab.expect_text("#kit", "bad.csv, line 2")
    assert tab.get_texts("#verdict") == []
    tab.press("Dismiss")
    tab.open_photos("cut.png")
    tab.press("⚠ In doubt")
    tab.save_screenshot("doubtful")
    tab.press("I have checked this photo")
    tab.expect_text("#counts", "count was accepted")
    assert tab.get_texts("#summary .alert") == []


def test_compartments_are_dragged_and_checked(server, open_tab):
    nuts, chips = [PART_DESIGNS["nut"]] * 3, [PART_DESIGNS["chip"]] * 2
    halves = [Studio(320, 480).render_image(designs, 1) for designs in (nuts, chips)]
    Image.fromarray(np.hstack(halves)).save("box.png")
    Path("box.csv").write_text("compartment,name,quantity\nA1,nut,3\nA2,chip,3\n")
    tab = open_tab(server.start().url)
    tab.open_photos("box.png")
    tab.choose_files("#kit-file", "box.csv")
    tab.press("Draw…")
    tab.drag_on_image((4, 4), (636, 476))
    tab.fill("[aria-label=Columns]", "2")
    tab.wait_for(lambda: tab.get_texts("#compartments li"), ["A1 3 nut 3", "A2 2 chip chip: 1 missing 2"])
    tab.save_screenshot("compartments")
    tab.drag_on_image((636, 4), (320, 4))
    tab.drag_on_image((636, 476), (320, 476))
    tab.expect_text("#compartments", "2 parts in no compartment")
    tab.press("Remove the compartment")
    tab.expect_text("#verdict", "✗ Kit: 1 missing")


def test_the_camera_teaches_ends_and_restarts(server, open_tab):
    centers, _ = save_scene("camera.png", [UNKNOWN_DESIGNS[0], *expand_designs(TRAY_COUNTS)])
    tab = open_tab(server.start().url)
    tab.press("Camera")
    tab.wait_for(lambda: bool(re.match("The camera was refused|No camera was found", "".join(tab.get_texts("#toast")))))
    tab.press("Dismiss")
    tab.install_camera("camera.png")
    tab.press("Camera")
    tab.expect_counts(TRAY_COUNTS, 1)
    tab.save_screenshot("live")
    tab.tap_image(centers[0])
    teach_selection(tab, "gear")
    tab.press("Keep this frame")
    tab.press("Camera")
    tab.expect_text("#toolbar", "Freeze")
    tab.expect_counts(TRAY_COUNTS | {"gear": 1})
    tab.run_script("track.dispatchEvent(new Event('ended'))")
    tab.expect_text("#toast", "The camera stopped")
    tab.press("Remove camera.jpg")
    tab.save_screenshot("camera-ended")
    tab.press("Restart camera")
    tab.expect_counts(TRAY_COUNTS | {"gear": 1})


def test_parts_are_corrected_with_the_keyboard(server, open_tab):
    tab = open_tab(server.start().url)
    save_scene("tray.tif", [PART_DESIGNS["board"]], seed=2)  # which, like HEIC, browsers cannot show
    tab.open_photos("tray.tif")
    tab.wait_for(lambda: tab.run_script("return document.getElementById('picture').naturalWidth"), 640)
    tab.run_script("document.querySelector('.part[aria-label=board]').focus()")
    tab.send_keys(Keys.ENTER)
    tab.expect_text("#inspector h2", "board")
    tab.send_keys(Keys.ESCAPE)
    tab.expect_count("#inspector", 0)
    tab.press("Add part")
    tab.send_keys(Keys.ARROW_LEFT, Keys.ARROW_UP, Keys.ENTER)
    tab.fill("#name", "spacer" + Keys.ENTER)
    tab.expect_counts({"board": 1, "spacer": 1})


def test_a_video_is_counted_with_progress(server, open_tab):
    table = np.pad(render_tray(), ((0, 0), (0, 40), (0, 0)), mode="edge")
    writer = cv2.VideoWriter("pan.avi", cv2.VideoWriter.fourcc(*"MJPG"), 10, (660, 480))
    for offset in range(10):
        writer.write(np.ascontiguousarray(np.roll(table, offset, axis=1)[:, :660, ::-1]))
    writer.release()
    tab = open_tab(server.start().url)
    tab.run_script("""window.labels = new Set();
        const record = () => labels.add(document.querySelector("#progress span")?.textContent);
        new MutationObserver(record).observe(document.body, { subtree: true, childList: true, characterData: true })""")
    tab.open_photos("pan.avi")
    tab.expect_counts(TRAY_COUNTS)
    assert "Counting pan.avi…" in tab.run_script("return [...labels]")
    tab.choose_files("#more-files", "tray.png")
    tab.expect_text("#total", "20 parts")
    tab.press("Show pan.avi")
    tab.save_screenshot("video")


def test_the_api_documentation_loads_offline(server, open_tab):
    open_tab(f"{server.start().url}docs").expect_text(".swagger-ui", "/api/photos")
