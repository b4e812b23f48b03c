"""Rebuilds the shipped weights. After a stop, the same command resumes from its last checkpoints."""

import argparse
import logging
import math
import sys
from pathlib import Path

from partsight.errors import PartsightError
from partsight.io.outputs import translate_write_errors
from partsight.runtime.network import WEIGHTS_DIRECTORY
from partsight.training.checkpoints import load_checkpoint
from partsight.training.device import DEVICE
from partsight.training.export import EMBEDDER_FILENAME
from partsight.training.outlining import write_label_maps
from partsight.training.pretraining import NETWORK_NAMES, TrainingRun, configure_logging, train_networks
from partsight.training.release import write_decision, write_embedder, write_segmenter
from partsight.training.restoring import restore_embedder

logger = logging.getLogger("partsight.training")

_STAGES = (*NETWORK_NAMES, "head", "decision")
_SECONDS_PER_EFFORT = 20 * 60 if DEVICE.type == "cuda" else 4 * 3600


def _parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m partsight.training", description=__doc__)
    parser.add_argument("pool", type=Path, help="real images and textures; see the model card")
    parser.add_argument("work", type=Path, help="a directory for label maps and checkpoints")
    parser.add_argument(
        "--out", type=Path, default=WEIGHTS_DIRECTORY, help="the output directory (default: the package's weights)"
    )
    parser.add_argument(
        "--effort", type=float, default=1, help="multiplies the training time: 20 minutes with CUDA, otherwise 4 hours"
    )
    parser.add_argument("--only", nargs="+", action="extend", choices=_STAGES, help="the stages to run (default: all)")
    parser.add_argument(
        "--from-shipped", action="store_true", help="continue from the shipped weights instead of from ImageNet's"
    )
    arguments = parser.parse_args()
    if not any(arguments.pool.glob("*/all.json")):
        parser.error(f"{arguments.pool} holds no RIG/all.json")
    if not 0 < arguments.effort < math.inf:
        parser.error(f"--effort must be a positive number, not {arguments.effort:g}")
    return arguments


def rebuild_weights(run: TrainingRun, stages: list[str], output_directory: Path, effort: float) -> None:
    for directory in (run.checkpoint_directory, output_directory):
        with translate_write_errors(directory):
            directory.mkdir(parents=True, exist_ok=True)
    for path in write_label_maps(run.pool_directory, run.label_directory):
        logger.info("wrote %s", path)
    train_networks(run, [name for name in NETWORK_NAMES if name in stages], _SECONDS_PER_EFFORT * effort)
    pool = run.load_pool()
    if "segmenter" in stages:
        segmenter = load_checkpoint(run.create_segmenter(), run.get_checkpoint_path("segmenter"))
        write_segmenter(segmenter, pool, output_directory)
    if "embedder" in stages:
        student = load_checkpoint(run.create_student(), run.get_checkpoint_path("embedder"))
        write_embedder(student.embedder, pool, output_directory, effort)
    elif "head" in stages:
        write_embedder(restore_embedder(), pool, output_directory, effort)
    if "decision" in stages:
        has_embedder = (output_directory / EMBEDDER_FILENAME).exists()
        embedder_path = (output_directory if has_embedder else WEIGHTS_DIRECTORY) / EMBEDDER_FILENAME
        logger.info("fitting the decision for %s", embedder_path)
        write_decision(embedder_path, pool, run.work_directory / "rigs", output_directory, effort)
    logger.info("wrote %s to %s", ", ".join(stages), output_directory)


def main() -> None:
    arguments = _parse_arguments()
    configure_logging()
    run = TrainingRun(arguments.pool, arguments.work, arguments.from_shipped)
    try:
        rebuild_weights(run, arguments.only or list(_STAGES), arguments.out, arguments.effort)
    except PartsightError as error:
        print(error, file=sys.stderr)
        sys.exit(2)


if __name__ == "__main__":
    main()
