"""The state that is pushed to every open page. It is polled, because other processes edit the catalog too."""

import threading
import time

from pydantic import BaseModel

from partsight.catalog import Catalog
from partsight.web.models import Tuning
from partsight.web.tuning import TuningJob

POLL_INTERVAL_S = 0.2


class Status(BaseModel):
    identity: str
    revision: str
    tuning: Tuning


class StatusMonitor:
    """Reads the status at most once in `POLL_INTERVAL_S`, for any number of clients."""

    def __init__(self, catalog: Catalog, tuning_job: TuningJob) -> None:
        self._catalog, self._tuning_job, self._lock = catalog, tuning_job, threading.Lock()
        self._status: Status | None = None
        self._expiry_time = 0.0

    def get_status(self) -> Status:
        with self._lock:
            if self._status is None or time.monotonic() >= self._expiry_time:
                self._status, self._expiry_time = self.read_status(), time.monotonic() + POLL_INTERVAL_S
            return self._status

    def read_status(self) -> Status:
        catalog = self._catalog
        return Status(identity=catalog.identity, revision=str(catalog.revision), tuning=self._tuning_job.status)
