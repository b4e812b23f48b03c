"""Installs partsight as a user would, from a wheel and from a git URL, and measures its size and its demo."""

import subprocess
import sys
import tempfile
import time
import venv
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parent.parent
EXTRAS = "fpga,mesh,papers,robot,web"
EXTRAS_BY_PLATFORM = dict.fromkeys(
    ("x86_64-pc-windows-msvc", "aarch64-apple-darwin", "aarch64-manylinux_2_36"), f"{EXTRAS},train"
)
EXTRAS_BY_PLATFORM["x86_64-apple-darwin"] = EXTRAS  # PyTorch has no wheels for Intel Macs
# Runs the demo with an audit hook that raises on any socket operation.
OFFLINE_DEMO = """
import importlib.util, sys
assert importlib.util.find_spec("torch") is None, "PyTorch was installed"
def reject_sockets(event, _):
    if event.startswith("socket."):
        raise RuntimeError(event)
sys.addaudithook(reject_sockets)
sys.argv = ["partsight", "demo"]
from partsight.cli import main
main()
"""


def run_command(*arguments: object, directory: Path) -> None:
    subprocess.run(list(map(str, arguments)), cwd=directory, check=True, stdout=subprocess.DEVNULL)


def measure_install(title: str, source: object, directory: Path) -> None:
    venv.create(directory, with_pip=True)
    python = directory / ("Scripts" if sys.platform == "win32" else "bin") / "python"
    run_command(python, "-m", "pip", "install", "--quiet", source, directory=directory)
    size = sum(path.lstat().st_size for path in directory.rglob("*"))
    start = time.perf_counter()
    run_command(python, "-c", OFFLINE_DEMO, directory=directory)
    print(f"{title}: {size / 1e6:.0f} MB without PyTorch; demo offline in {time.perf_counter() - start:.1f} s")


def check_wheels(wheel: Path, directory: Path) -> None:
    """Resolve every extra for each platform from binary wheels only, to check that no compiler is needed."""
    for platform, extras in EXTRAS_BY_PLATFORM.items():
        arguments = [
            "pip",
            "compile",
            "-",
            "--python-platform",
            platform,
            "--python-version",
            "3.14",
            "--only-binary",
            ":all:",
        ]
        requirement = f"partsight[{extras}] @ {wheel.as_uri()}"
        result = subprocess.run(
            [sys.executable, "-m", "uv", *arguments], input=requirement, capture_output=True, text=True, cwd=directory
        )
        summary = f"{result.stdout.count('==')} packages, all as wheels"
        print(f"{platform}: {result.stderr.strip() if result.returncode else summary}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        temporary_directory = Path(name)
        run_command(
            sys.executable,
            "-m",
            "build",
            "--wheel",
            "--outdir",
            temporary_directory,
            CHECKOUT,
            directory=temporary_directory,
        )
        check_wheels(next(temporary_directory.glob("*.whl")), temporary_directory)
        measure_install("wheel", next(temporary_directory.glob("*.whl")), temporary_directory / "from-wheel")
        measure_install("git URL", f"git+{CHECKOUT.as_uri()}", temporary_directory / "from-git")
