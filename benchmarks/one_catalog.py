"""Teaches every benchmark dataset into one catalog, and scores each with `score.py`."""

import argparse
import importlib
import statistics
import sys
import tempfile
from pathlib import Path

from partsight import Recognizer


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shared_directory", type=Path, help="the directory that contains score.py and data/")
    sys.path.insert(0, str(parser.parse_args().shared_directory))
    scorer = importlib.import_module("score")

    with tempfile.TemporaryDirectory() as temporary_directory, Recognizer() as recognizer:
        tasks = {}
        for directory in scorer.benchmark():
            (task_directory := Path(temporary_directory) / directory.name).mkdir()
            create_task = scorer.scene_task if (directory / "test.json").exists() else scorer.folder_task
            tasks[directory.name] = create_task(directory, task_directory, withhold=False)
            recognizer.teach_set(tasks[directory.name].teach)
        print(f"{len(recognizer.class_names)} names")
        f1_scores = []
        for name, task in tasks.items():
            task.taught = set(recognizer.class_names)
            scenes = [scene.to_dict() for scene in recognizer.find_all(task.photos)]
            score = scorer.judge(task, scenes, teach_s=0)
            print(f"{name}: precision {score.precision:.3f}, recall {score.recall:.3f}, F1 {score.f1:.3f}")
            f1_scores.append(score.f1)
        print(f"mean F1 {statistics.mean(f1_scores):.3f}")


if __name__ == "__main__":
    main()
