import json
from types import SimpleNamespace

import pytest
from typer.testing import CliRunner

from partsight.cli import app


@pytest.mark.parametrize(
    ("is_accepted", "misnamed_fraction", "reason"),
    [(True, 0, "now uses the tuned"), (False, 0, "not clearly better"), (False, 0.1, "more untaught parts")],
)
def test_tune_prints_progress_events_and_then_one_result(
    working_directory, monkeypatch, is_accepted, misnamed_fraction, reason
):
    tuning = pytest.importorskip("partsight.training.tuning", reason="needs the train extra")

    def tune_catalog(_recognizer, *, on_progress, **_options):
        for fraction in (0.35, 0.351, 0.58):
            on_progress(fraction, "training")
        before, after = (
            SimpleNamespace(f1=0.9, part_count=10, misnamed_fraction=one) for one in (0, misnamed_fraction)
        )
        return SimpleNamespace(
            before=before, after=after, held_out_count=2, unknown_class_names=[], is_accepted=is_accepted
        )

    monkeypatch.setattr(tuning, "tune_catalog", tune_catalog)
    output = CliRunner().invoke(app, ["tune", "--format", "json"], catch_exceptions=False).stdout
    *progress_events, result = map(json.loads, output.splitlines())
    assert progress_events == [
        {"event": "progress", "fraction": fraction, "stage": "training"} for fraction in (0.35, 0.58)
    ]
    assert reason in result["message"]
    assert result.pop("message").startswith("F1 0.900 before")
    assert result == {"event": "result", "accepted": is_accepted}
