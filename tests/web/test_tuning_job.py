"""`TuningJob` against a stub process that prints the events of `partsight tune --format json`."""

import json
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest
from servers import wait_until

from partsight.web.tuning import TuningJob

PROGRESS = json.dumps({"event": "progress", "fraction": 0.35, "stage": "training"})
RESULT = json.dumps({"event": "result", "accepted": True, "message": "F1 rose"})


@pytest.mark.parametrize(
    ("lines", "exit_status", "state", "message"),
    [
        ([PROGRESS, "a library's warning", RESULT], 0, "done", "F1 rose"),
        ([PROGRESS, "tuning needs torch"], 2, "failed", "tuning needs torch"),
        ([PROGRESS], 9, "failed", "the tuning process was terminated"),
    ],
)
def test_events_update_the_status(taught_recognizer, monkeypatch, lines, exit_status, state, message):
    program, popen = f"print(*{lines}, sep='\\n'); raise SystemExit({exit_status})", subprocess.Popen
    monkeypatch.setattr(subprocess, "Popen", lambda _, **options: popen([sys.executable, "-c", program], **options))
    job = TuningJob(taught_recognizer.catalog)
    job.start(1)
    wait_until(lambda: job.status.state != "running")
    assert (job.status.state, job.status.percent, job.status.message) == (state, 35, message)


def test_the_outcome_is_dropped_when_the_networks_change(monkeypatch):
    catalog = SimpleNamespace(path=Path("parts.catalog"), list_examples=lambda: [1], tuning_edit_id=7)
    popen, program = subprocess.Popen, f"print({RESULT!r})"
    monkeypatch.setattr(subprocess, "Popen", lambda _, **options: popen([sys.executable, "-c", program], **options))
    (job := TuningJob(catalog)).start(1)
    wait_until(lambda: job.status.state != "running")
    assert (job.status.state, job.status.accepted, job.status.tuned) == ("done", True, True)
    catalog.tuning_edit_id = 0
    assert (job.status.state, job.status.message, job.status.tuned) == ("idle", "", False)
