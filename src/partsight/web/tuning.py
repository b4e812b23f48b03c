"""Runs `partsight tune` in a subprocess, so that it can be canceled and its memory is released afterward."""

import json
import os
import subprocess
import sys
import threading
from collections import deque

from partsight.catalog import Catalog
from partsight.errors import CatalogError
from partsight.web.models import Tuning

_MAX_ERROR_LINES = 3


class TuningJob:
    def __init__(self, catalog: Catalog) -> None:
        self._catalog, self._status, self._lock = catalog, Tuning(), threading.Lock()
        self._process: subprocess.Popen[str] | None = None
        self._final_edit_id = 0  # `catalog.tuning_edit_id` when the job ended

    @property
    def status(self) -> Tuning:
        """The last job's status. It is idle again once an undo or another process has changed the networks."""
        status = self._status.model_copy()
        edit_id = self._catalog.tuning_edit_id
        if status.state != "running" and edit_id != self._final_edit_id:
            status = Tuning()
        status.tuned = bool(edit_id)
        return status

    def start(self, minutes: float) -> None:
        with self._lock:
            if self._status.state == "running":
                raise CatalogError("a tuning is running already")
            if not (self._catalog.path and self._catalog.list_examples()):
                raise CatalogError("nothing is taught yet, so there is nothing to tune")
            arguments = ["tune", "--format=json", f"--minutes={minutes}", f"--catalog={self._catalog.path.absolute()}"]
            self._process = process = subprocess.Popen(
                [sys.executable, "-P", "-m", "partsight", *arguments],
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                encoding="utf-8",
                errors="replace",
            )
            if sys.platform != "win32":
                os.setpriority(os.PRIO_PROCESS, process.pid, 5)  # inference has priority
            self._status = status = Tuning(state="running", message="starting")
        threading.Thread(target=self._monitor_process, args=(process, status), daemon=True).start()

    def _monitor_process(self, process: subprocess.Popen[str], status: Tuning) -> None:
        """Update `status` from the JSON Lines events of `process`. Other lines are its diagnostics."""
        result_message = ""
        diagnostics: deque[str] = deque(maxlen=_MAX_ERROR_LINES)
        with process:
            for line in process.stdout or ():
                try:
                    event = json.loads(line)
                except ValueError:
                    event = None
                match event:
                    case {"event": "progress", "fraction": fraction, "stage": stage}:
                        status.percent, status.message = round(100 * fraction), stage
                    case {"event": "result", "message": message, "accepted": accepted}:
                        result_message, status.accepted = message, accepted
                    case _:
                        diagnostics.append(line.strip())
        if status.state == "running":
            self._final_edit_id = self._catalog.tuning_edit_id
            status.message = result_message or "; ".join(diagnostics) or "the tuning process was terminated"
            status.state = "failed" if process.returncode else "done"

    def cancel(self) -> None:
        with self._lock:
            if self._process and self._status.state == "running":
                self._status.state = "cancelled"
                self._process.kill()
                self._process.wait()
                self._final_edit_id = self._catalog.tuning_edit_id
                self._status.message = "cancelled"
