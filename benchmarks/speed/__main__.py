"""Times partsight against YOLO26n, through each interface, and at ten times the usual size. Run it on idle Linux."""

import argparse
import tempfile
from pathlib import Path

import interfaces
import peer
import scale

BENCHMARKS = {"peer": peer.main, "interfaces": interfaces.main, "scale": scale.main}

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("data", type=Path, help="the directory that holds benchmark/ and folders/")
parser.add_argument("yolo", type=Path, help="the directory that export_yolo.py wrote")
parser.add_argument("--only", choices=list(BENCHMARKS), nargs="+", default=list(BENCHMARKS))
options = parser.parse_args()
for name in options.only:
    with tempfile.TemporaryDirectory() as temporary_directory:
        BENCHMARKS[name](options.data.resolve(), options.yolo.resolve(), Path(temporary_directory))
