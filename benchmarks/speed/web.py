"""Times `partsight serve`: the live view in Chromium, and 30 concurrent clients. Run it on an idle Linux machine."""

import argparse
import asyncio
import io
import json
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

import httpx
import numpy as np
from PIL import Image
from timing import PART_DESIGNS, create_taught_catalog

from partsight.synthesis.belt import Belt
from partsight.synthesis.studio import Studio

sys.path.insert(0, str(Path(__file__).parents[2] / "tests"))
from browser import Tab, launch_browser

CLIENT_COUNT, DURATION_S = 30, 120


def encode_jpeg(pixels: np.ndarray) -> bytes:
    Image.fromarray(pixels).save(content := io.BytesIO(), "JPEG", quality=90)
    return content.getvalue()


def measure_live_view(url: str, directory: Path) -> None:
    frames = list(Belt([*PART_DESIGNS.values()] * 16, 2, parts_per_view=20).iterate_frames(6, vary_speed=False))[
        110:-110
    ]
    (directory / "camera.mjpeg").write_bytes(b"".join(map(encode_jpeg, frames)))
    flags = ["--use-fake-device-for-media-stream", f"--use-file-for-fake-video-capture={directory / 'camera.mjpeg'}"]
    with launch_browser("chromium", "laptop", directory, [*flags, "--use-fake-ui-for-media-stream"]) as driver:
        tab = Tab(driver, "laptop", url)
        tab.press("Camera")
        tab.wait_for(lambda: bool(tab.get_rectangles(".part")))
        count_script = """const [done] = arguments;
            import("/static/state/camera.js").then(({ liveScene }) => {
                let resultCount = -1;
                liveScene.subscribe(() => resultCount++);
                setTimeout(() => done(resultCount), 20000);
            })"""
        results_per_second = driver.execute_async_script(count_script) / 20
        print(f"live view: {results_per_second:.1f} results drawn per second, of {tab.get_texts('#total')[0]}")


async def measure_concurrent_clients(url: str, trays: list[bytes]) -> None:
    latencies, statuses, taught_count, deadline = [], Counter(), 0, time.monotonic() + DURATION_S

    async def run_student(index: int, client: httpx.AsyncClient) -> None:
        start = time.monotonic() + np.random.default_rng(index).random()
        for second in range(DURATION_S):
            await asyncio.sleep(start + second - time.monotonic())
            response = await client.post("api/find", files={"photo": trays[(index + second) % len(trays)]})
            latencies.append(time.monotonic() - start - second)
            statuses[response.status_code] += 1

    async def run_teacher(client: httpx.AsyncClient) -> None:
        nonlocal taught_count
        for photo in trays:
            for part in (await client.post("api/find", files={"photo": photo})).json()["parts"]:
                if part["name"] and time.monotonic() < deadline:
                    fields = {"boxes": json.dumps([part["box"]]), "name": part["name"]}
                    statuses[(await client.post("api/teach", files={"photo": photo}, data=fields)).status_code] += 1
                    taught_count += 1
                    await asyncio.sleep(1)

    async def count_examples(client: httpx.AsyncClient) -> int:
        return sum(len(part["examples"]) for part in (await client.get("api/parts")).json())

    clients = [
        httpx.AsyncClient(base_url=url, trust_env=False, timeout=60, verify=False) for _ in range(CLIENT_COUNT + 1)
    ]
    initial_count = await count_examples(clients[-1])
    await asyncio.gather(run_teacher(clients[-1]), *map(run_student, range(CLIENT_COUNT), clients, strict=False))
    stored_count = await count_examples(clients[-1]) - initial_count
    print(f"statuses {dict(statuses)}; taught {taught_count}, kept {stored_count}")
    print("latency: median {:.0f} ms, 95% within {:.0f} ms".format(*1000 * np.quantile(latencies, [0.5, 0.95])))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("jobs", nargs="+", choices=["live", "class"])
    jobs, trays = (
        parser.parse_args().jobs,
        [Studio().render_image([*PART_DESIGNS.values()] * 4, seed) for seed in range(10)],
    )
    with tempfile.TemporaryDirectory() as temporary_directory:
        create_taught_catalog((directory := Path(temporary_directory)) / "parts.catalog", Studio()).close()
        command = [sys.executable, "-m", "partsight", "serve", "--port", "0"]
        with subprocess.Popen(command, cwd=directory, stdout=subprocess.PIPE, text=True) as server:
            try:
                url = server.stdout.readline().split()[-1]
                if "class" in jobs:
                    asyncio.run(measure_concurrent_clients(url, list(map(encode_jpeg, trays))))
                    status = Path(f"/proc/{server.pid}/status").read_text().splitlines()
                    print("peak memory:", next(line for line in status if "VmHWM" in line).split()[1], "kB")
                if "live" in jobs:
                    measure_live_view(url, directory)
            finally:
                server.terminate()


if __name__ == "__main__":
    main()
