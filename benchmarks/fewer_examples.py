"""Copies a benchmark dataset with only the first teaching boxes of each class, for `score.py` to score."""

import argparse
import json
import shutil
from collections import Counter
from pathlib import Path


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source_directory", type=Path, help="a dataset with teach.json")
    parser.add_argument("examples_per_class", type=int)
    parser.add_argument("output_directory", type=Path, help="must not exist")
    options = parser.parse_args()

    shutil.copytree(
        options.source_directory,
        options.output_directory,
        ignore=shutil.ignore_patterns("teach.json"),
        copy_function=shutil.copyfile,
    )
    options.output_directory.chmod(0o755)  # `copytree` copies the mode of a read-only source
    coco = json.loads((options.source_directory / "teach.json").read_text(encoding="utf-8"))
    class_counts, annotations = Counter(), []
    for annotation in coco["annotations"]:
        class_counts[annotation["category_id"]] += 1
        if class_counts[annotation["category_id"]] <= options.examples_per_class:
            annotations.append(annotation)
    content = json.dumps(coco | {"annotations": annotations})
    (options.output_directory / "teach.json").write_text(content, encoding="utf-8")


if __name__ == "__main__":
    main()
