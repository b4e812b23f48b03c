"""Checks catalog durability under random kills, a full disk, two writers and 30 clients. Needs Linux."""

import argparse
import json
import math
import random
import resource
import sqlite3
import subprocess
import sys
import tempfile
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from itertools import count
from pathlib import Path

import httpx
from PIL import Image

from partsight import Recognizer
from partsight.synthesis.studio import Design, Studio

CLIENT_COUNT = 30
STUDIO, NUT = Studio(320, 240), Design("nut", 1, 60)
# Splits the one part of each image and names both pieces, and prints the image's name after each of the two edits.
CORRECTION_PROGRAM = """
import sys
from partsight import Recognizer
recognizer = Recognizer("parts.catalog")
print(flush=True)
for name in sys.argv[1:]:
    photo = recognizer.open_photo(name)
    photo.split_part(photo.process().scene.parts[0].box)
    print(name, flush=True)
    photo.name_parts([part.box for part in photo.process().scene.parts], "nut")
    print(name, flush=True)
"""


class DurabilityTrial:
    def __init__(self, directory: Path) -> None:
        self.directory, self.catalog, self._seeds = directory, directory / "parts.catalog", count()
        self._journal, self._random = directory / "parts.catalog-journal", random.Random(0)
        self.acknowledged: set[str] = set()
        self.acknowledged_corrections: Counter[str] = Counter()
        self.event_counts: Counter[str] = Counter()
        with Recognizer(self.catalog) as recognizer:
            for name, design in (("nut", NUT), ("screw", Design("screw", 1, 90))):
                recognizer.teach(name, [STUDIO.render_image([design], 9000 + seed) for seed in range(4)])

    def render_image(self) -> Path:
        seed = next(self._seeds)
        Image.fromarray(STUDIO.render_image([NUT], seed)).save(path := self.directory / f"{seed}.png")
        return path

    def start_command(self, *arguments: object, **options) -> subprocess.Popen:
        arguments = [sys.executable, "-m", "partsight", *map(str, arguments)]
        return subprocess.Popen(
            arguments, cwd=self.directory, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, **options
        )

    def kill_process(self, process: subprocess.Popen, max_delay_s: float) -> str:
        """Kill `process` after a random delay, and return its output.

        Writes are brief, so half of the kills wait for one to start.
        """
        waits_for_write = self._random.random() < 0.5
        deadline = time.monotonic() + max_delay_s * (3 if waits_for_write else self._random.random())
        while (
            process.poll() is None and time.monotonic() < deadline and not (waits_for_write and self._journal.exists())
        ):
            time.sleep(0.0002)
        time.sleep(self._random.random() * 0.002)
        self.event_counts["killed"] += process.poll() is None
        process.kill()
        stdout, _ = process.communicate()
        self.event_counts["of them in mid-write"] += self._journal.exists()
        return stdout

    def check_catalog(self) -> None:
        with Recognizer(self.catalog) as recognizer:
            image_names = {
                recognizer.catalog.get_image(example.image_digest).name
                for example in recognizer.catalog.list_examples()
            }
            assert self.acknowledged <= image_names, f"lost: {self.acknowledged - image_names}"
            for name, edit_count in self.acknowledged_corrections.items():
                result = recognizer.open_photo(self.directory / name).process()
                corrected_names = [one.name for one in result.corrections if one]
                assert corrected_names in ([None, None], ["nut", "nut"])[edit_count - 1 :], f"lost: {name}"
                assert (name in image_names) == ("nut" in corrected_names), f"partly written: {name}"
            assert recognizer.find(STUDIO.render_image([NUT], 8999)).counts() == {"nut": 1}
        with closing(sqlite3.connect(self.catalog)) as database:
            assert database.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
        self._journal.unlink(missing_ok=True)  # a journal that remains after opening is empty

    def kill_teach(self) -> None:
        self.kill_process(process := self.start_command("teach", photo := self.render_image(), "--name", "nut"), 4)
        self.acknowledged |= {photo.name} if process.returncode == 0 else set()

    def kill_serve(self) -> None:
        process = self.start_command("serve", "--port", 0)
        url = process.stdout.readline().split()[-1]

        def teach_until_killed() -> None:
            with suppress(httpx.TransportError), httpx.Client(base_url=url, trust_env=False, timeout=30) as client:
                while photo := self.render_image():
                    files = {"photo": (photo.name, photo.read_bytes())}
                    boxes = json.dumps([part["box"] for part in client.post("api/find", files=files).json()["parts"]])
                    if client.post("api/teach", files=files, data={"name": "nut", "boxes": boxes}).is_success:
                        self.acknowledged.add(photo.name)

        (client_thread := threading.Thread(target=teach_until_killed)).start()
        self.kill_process(process, 3)
        client_thread.join()

    def kill_correction(self) -> None:
        arguments = [sys.executable, "-c", CORRECTION_PROGRAM, *(self.render_image().name for _ in range(8))]
        process = subprocess.Popen(arguments, cwd=self.directory, stdout=subprocess.PIPE, text=True)
        process.stdout.readline()
        self.acknowledged_corrections.update(self.kill_process(process, 3).split())

    def kill_tune(self) -> None:
        self.kill_process(self.start_command("tune", "--minutes", 0.3), 22)

    def fill_disk(self) -> None:
        """Simulate a full disk with a file size limit, at which writes fail in the same way."""
        limit = self.catalog.stat().st_size + self._random.randrange(60_000)
        photo = self.render_image()
        process = self.start_command(
            "teach",
            photo,
            "--name",
            "nut",
            preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limit)),
        )
        assert "Traceback" not in process.communicate()[1]
        self.event_counts["refused"] += process.returncode == 2
        self.acknowledged |= {photo.name} if process.returncode == 0 else set()

    def fill_disk_while_correcting(self) -> None:
        limit = self.catalog.stat().st_size + self._random.randrange(150_000)
        process = subprocess.run(
            [sys.executable, "-c", CORRECTION_PROGRAM, self.render_image().name],
            cwd=self.directory,
            capture_output=True,
            text=True,
            check=False,
            preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limit)),
        )
        assert process.returncode == 0 or "CatalogError" in process.stderr.splitlines()[-1]
        self.event_counts["refused"] += process.returncode != 0
        self.acknowledged_corrections.update(process.stdout.split())

    def run_thirty_clients(self) -> None:
        """Each client splits the part in its own photo, and names the pieces."""
        process = self.start_command("serve", "--port", 0)
        url = process.stdout.readline().split()[-1]

        def correct_photo(path: Path) -> None:
            with httpx.Client(base_url=url, trust_env=False, timeout=120) as client:
                opened = client.post("api/photos", files={"photo": (path.name, path.read_bytes())}).json()
                route = f"api/photos/{opened['id']}"
                for action in ("split", "name"):
                    boxes = [part["box"] for part in client.get(route).json()["parts"]]
                    fields = {"box": boxes[0]} if action == "split" else {"boxes": boxes, "name": "nut"}
                    client.post(f"{route}/corrections", json={"action": action, **fields}).raise_for_status()
                    self.acknowledged_corrections[path.name] += 1

        try:
            with ThreadPoolExecutor(CLIENT_COUNT) as executor:
                list(executor.map(correct_photo, [self.render_image() for _ in range(CLIENT_COUNT)]))
        finally:
            process.kill()
            process.communicate()

    def run_two_writers(self) -> None:
        for photo, process in [
            (photo, self.start_command("teach", photo, "--name", "nut"))
            for photo in (self.render_image(), self.render_image())
        ]:
            process.communicate()
            assert process.returncode == 0
            self.acknowledged.add(photo.name)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=100)
    kill_count = parser.parse_args().kills
    fractions = {"kill_teach": 0.4, "kill_serve": 0.3, "kill_correction": 0.24, "kill_tune": 0.06}
    fractions |= {"fill_disk": 0.1, "fill_disk_while_correcting": 0.1, "run_two_writers": 0.1}
    fractions |= {"run_thirty_clients": 0.01}
    for job, fraction in fractions.items():
        with tempfile.TemporaryDirectory() as directory:
            trial, round_count = DurabilityTrial(Path(directory)), 0
            while (trial.event_counts["killed"] if job.startswith("kill_") else round_count) < math.ceil(
                fraction * kill_count
            ):
                getattr(trial, job)()
                trial.check_catalog()
                round_count += 1
            print(
                f"{job}: {round_count} rounds, {dict(trial.event_counts)}; "
                f"all {len(trial.acknowledged) + trial.acknowledged_corrections.total()} acknowledged are kept",
                flush=True,
            )


if __name__ == "__main__":
    main()
