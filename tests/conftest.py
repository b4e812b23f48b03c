import hashlib
import shutil
import subprocess
import sys
from contextlib import closing

import pytest
from hypothesis import settings
from PIL import Image
from rig import PART_DESIGNS, render_teaching_images, render_tray
from servers import Mosquitto

from partsight import Recognizer
from partsight.gallery.features import FeatureExtractor

settings.register_profile("quick", max_examples=40, derandomize=True, deadline=None, database=None)
settings.load_profile("quick")


@pytest.fixture(scope="session", autouse=True)
def memoize_example_features():
    """Many tests teach the same images, and extracting their features is most of their time."""
    extract_features, features = FeatureExtractor.extract_example_features, {}

    def get_features(extractor, image, box):
        key = extractor.cache_key, hashlib.sha256(image.pixels.tobytes()).digest(), image.width, tuple(box)
        if key not in features:
            features[key] = extract_features(extractor, image, box)
        return features[key]

    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.setattr(FeatureExtractor, "extract_example_features", get_features)
        yield


@pytest.fixture(scope="session")
def taught_catalog_path(tmp_path_factory):
    path = tmp_path_factory.mktemp("taught") / "parts.catalog"
    with Recognizer(path) as recognizer:
        for name, design in PART_DESIGNS.items():
            recognizer.teach(name, render_teaching_images(design))
    return path


@pytest.fixture
def working_directory(taught_catalog_path, tmp_path, monkeypatch):
    """The current directory, with a taught parts.catalog and tray.png."""
    shutil.copy(taught_catalog_path, tmp_path)
    Image.fromarray(render_tray()).save(tmp_path / "tray.png")
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.fixture
def taught_recognizer(working_directory):
    with Recognizer(working_directory / "parts.catalog") as recognizer:
        yield recognizer


@pytest.fixture
def empty_recognizer():
    with Recognizer() as recognizer:
        yield recognizer


@pytest.fixture
def run_cli(working_directory):
    """Runs a command to completion, and asserts its exit status."""

    def run_command(*arguments, status=0):
        command = [sys.executable, "-m", "partsight", *map(str, arguments)]
        result = subprocess.run(command, capture_output=True, encoding="utf-8", check=False)
        assert "Traceback" not in result.stderr
        assert result.returncode == status, result.stdout + result.stderr
        return result

    return run_command


@pytest.fixture
def mosquitto(tmp_path):
    with closing(Mosquitto(tmp_path)) as broker:
        yield broker


@pytest.fixture
def start_cli(working_directory):
    """Starts a command that runs until it is stopped."""
    processes = []

    def start_command(*arguments):
        command = [sys.executable, "-m", "partsight", *map(str, arguments)]
        with (
            (working_directory / "stdout.txt").open("w") as stdout,
            (working_directory / "stderr.txt").open("w") as stderr,
        ):
            processes.append(subprocess.Popen(command, stdout=stdout, stderr=stderr))
        return processes[-1]

    yield start_command
    for process in processes:
        process.kill()
        process.wait()
        assert "Traceback" not in (working_directory / "stderr.txt").read_text(encoding="utf-8")
