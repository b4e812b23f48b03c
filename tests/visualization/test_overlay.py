import numpy as np

from partsight import Part, Scene
from partsight.visualization.overlay import draw_scene
from partsight.visualization.style import get_class_color, select_font, truncate_text
from partsight.visualization.tags import measure_tag


def test_a_name_keeps_its_color_and_the_part_stays_visible():
    square = [[400, 300], [500, 300], [500, 400], [400, 400]]
    scene = Scene(None, 1000, 700, [Part("ねじ", 1, (400, 300, 100, 100), square, (450, 350), 0)])
    pixels = np.asarray(draw_scene(np.full((700, 1000, 3), 200, np.uint8), scene, ["nut", "ねじ"]))
    assert (pixels[:, :1000] == get_class_color(1)).all(axis=2).sum() > 100
    assert (pixels[315:385, 415:485] == 200).all()


def test_truncation_keeps_both_ends_of_a_long_name():
    text = truncate_text("countersunk wood screw, zinc plated, 4 x 30", 14, 150)
    assert text.startswith("count")
    assert text.endswith("x 30")
    assert select_font(text, 14).getlength(text) <= 150


def test_500_tags_are_legible_and_do_not_overlap(monkeypatch):
    tags, corners = [], np.array([(0, 0), (24, 0), (24, 24), (0, 24)])
    monkeypatch.setattr("partsight.visualization.overlay.draw_tag", lambda _, *arguments: tags.append(arguments))
    parts = [
        Part(None, 0, (x, y, 24, 24), (corners + np.array((x, y))).tolist(), (x + 12, y + 12), 0, group=1)
        for y in range(0, 480, 24)
        for x in range(0, 600, 24)
    ]
    draw_scene(np.zeros((750, 1000, 3), np.uint8), Scene(None, 1000, 750, parts))
    assert [text for _, text, _, _ in tags] == [str(number) for number in range(1, 501)]
    assert min(font_size for *_, font_size in tags) >= 13
    centers = np.array([center for center, *_ in tags])
    half_sizes = np.array([measure_tag(text, font_size) for _, text, _, font_size in tags])
    overlaps = (abs(centers - centers[:, None]) < half_sizes + half_sizes[:, None]).all(axis=2)
    assert overlaps.sum() == len(tags)  # each only with itself
