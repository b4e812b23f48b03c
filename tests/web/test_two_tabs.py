"""A model-based test: random edits, undos and reloads in two tabs, after each of which every interface must agree.

The model is the list of edits that have not been undone, replayed on plain dictionaries. The count is accepted at the
start, so that the model need not predict what the networks learn. MODEL_STEPS and MODEL_SEED select a longer run.
"""

import json
import os
import random
from collections import Counter
from pathlib import Path

import httpx
from typer.testing import CliRunner

from partsight.cli import app

STEP_COUNT = int(os.environ.get("MODEL_STEPS", 10))
ACTIONS = ["name", "remove", "rename", "merge", "delete", "describe", "undo", "undo", "undo", "reload"]


def replay_edits(initial_names, edits):
    """Returns the name of each part that is not removed, by its index, and the description of each name."""
    names, descriptions = dict(enumerate(initial_names)), dict.fromkeys(initial_names, "")
    for _, action, subject, value in edits:
        match action:
            case "name":
                names[subject] = value
                descriptions.setdefault(value, "")
            case "remove":
                del names[subject]
            case "describe":
                descriptions[subject] = value
            case "rename" | "merge" | "delete":
                names = {index: value if name == subject else name for index, name in names.items()}
                texts = [descriptions.get(value), descriptions.pop(subject)]
                if value:
                    descriptions[value] = "; ".join(dict.fromkeys(filter(None, texts)))
    return names, descriptions


def edit_photo(tab, action, center, name):
    tab.tap_image(center)
    if tab.get_texts("#similar :checked"):
        tab.press("Similar")
    if action == "name":
        tab.fill("#name", name)
    tab.press("Teach" if action == "name" else "Remove", "#inspector")
    if tab.get_texts("#inspector"):
        tab.press("Close", "#inspector")


def edit_catalog(tab, action, name, value):
    card = f'article[aria-label="{name}"]'
    tab.press("Catalog")
    tab.press("Delete" if action == "delete" else "Edit", card)
    if action != "delete":
        tab.fill("[name=description]" if action == "describe" else "[name=name]", value)
        tab.press("Save", wait=action != "merge")
    if action == "merge":
        tab.press("Merge", "dialog")
    tab.press("Count", "nav")


def assert_interfaces_agree(tabs, client, parts, names, descriptions):
    api_parts = client.post("find", files={"photo": Path("tray.png").read_bytes()}).json()["parts"]
    assert [tuple(part["box"]) for part in api_parts] == [parts[index].box for index in names]
    for part, name in zip(api_parts, names.values(), strict=True):
        assert part["name"] in ([name] if name else [None, *descriptions])  # the networks may name a deleted part
    counts = Counter(part["name"] for part in api_parts)
    unknown_count = counts.pop(None, 0)
    rows = [" ".join(filter(None, [name, descriptions[name], str(count)])) for name, count in counts.items()]
    for tab in tabs:
        tab.expect_counts(counts, unknown_count)
        tab.wait_for(lambda tab=tab: set(rows) <= {text.partition(" ")[2] for text in tab.get_texts("#counts li")})
        tab.wait_until_idle()
    assert {part["name"]: part["description"] for part in client.get("parts").json()} == descriptions
    printed = json.loads(CliRunner().invoke(app, ["count", "tray.png", "--format", "json"]).stdout)
    assert (printed["counts"], printed["unknown"]) == (counts, unknown_count)


def test_page_api_and_command_line_agree(server, open_tab, browser):
    photo = server.start().recognizer.open_photo(Path("tray.png").read_bytes())
    photo.accept_count()
    parts, tabs = photo.process().scene.parts, [open_tab(), open_tab()]
    for tab in tabs:
        tab.open_photos("tray.png")
    rng, edits, initial_names = random.Random(os.environ.get("MODEL_SEED", browser.size)), [], [p.name for p in parts]
    names, descriptions = replay_edits(initial_names, edits)
    with httpx.Client(base_url=f"{server.url}api/", trust_env=False, timeout=60) as client:
        for step in range(STEP_COUNT):
            tab, action = rng.choice(tabs), rng.choice(ACTIONS)
            own_edits = [edit for edit in edits if edit[0] is tab]
            assert bool(tab.get_texts("#undo:enabled")) == bool(own_edits)
            print(step, tabs.index(tab), action)
            if action == "undo" and own_edits:
                tab.press("Undo", "header")
                if tab.get_texts("#toast.error"):  # only another tab's later edit may block an undo
                    assert own_edits[-1] is not edits[-1], tab.get_texts("#toast")
                    tab.press("Dismiss")
                else:
                    edits = [edit for edit in edits if edit is not own_edits[-1]]
            elif action == "reload":
                tab.open_url()
            elif action in ("name", "remove", "undo") or len(descriptions) < 2:
                action = "remove" if action == "remove" and len(names) > 3 else "name"
                index, name = rng.choice(list(names)), rng.choice([*sorted(descriptions), f"new{step}"])
                edit_photo(tab, action, parts[index].center, name)
                edits.append((tab, action, index, name))
            else:
                name, other_name = rng.sample(sorted(descriptions), 2)
                value = {"merge": other_name, "delete": None}.get(action, f"text{step}")
                edit_catalog(tab, action, name, value)
                edits.append((tab, action, name, value))
            if tab.get_texts("#toast.error"):
                tab.expect_text("#toast", "cannot be told from")
                tab.press("Dismiss")
            names, descriptions = replay_edits(initial_names, edits)
            assert_interfaces_agree(tabs, client, parts, names, descriptions)
