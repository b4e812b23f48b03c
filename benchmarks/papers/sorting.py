"""The sorting paper's tables, on its own crops, and its whole-scene test on leaded-parts."""

from pathlib import Path

import numpy as np
from runs import Benchmark, create_run, print_table

from partsight import Recognizer
from partsight.geometry.shape import compute_box_iou
from partsight.io.labels import read_labeled_dataset

SEEDS = range(5)
PAPER_HIDDEN = {40: 93.1, 60: 92.3, 80: 93.5, 100: 92.3, 120: 87.8}
PAPER_KERNELS = {"linear": 78.2, "quadratic": 93.9, "cubic": 94.9, "gaussian": 92.4}
COMPONENTS = (10, 20, 30, 50, 0)


def matches_label(label, part) -> bool:
    """The labels exclude the leads, so a box of similar size around a label's center also matches."""
    center = np.add(label.box[:2], np.divide(label.box[2:], 2)) - part.box[:2]
    area_ratio = np.prod(part.box[2:]) / np.prod(label.box[2:])
    return compute_box_iou([label.box], [part.box])[0, 0] >= 0.2 or (
        all((center >= 0) & (center <= part.box[2:])) and 1 <= area_ratio <= 16
    )


def evaluate_scenes(recognizer: Recognizer, dataset_path: Path) -> list[str]:
    label_count = found_count = correct_count = named_count = 0
    for image in read_labeled_dataset(dataset_path):
        unmatched = recognizer.find(image.source).parts
        label_count, named_count = (
            label_count + len(image.labels),
            named_count + sum(part.name is not None for part in unmatched),
        )
        for label in image.labels:
            if candidates := [part for part in unmatched if matches_label(label, part)]:
                unmatched.remove(best := max(candidates, key=lambda part: part.name == label.name))
                found_count, correct_count = found_count + 1, correct_count + (best.name == label.name)
    return [
        f"{found_count} of {label_count}",
        f"{100 * correct_count / max(found_count, 1):.1f}",
        f"{2 * correct_count / (named_count + label_count):.2f}",
    ]


def main() -> None:
    benchmark = Benchmark(__doc__)
    crops, rig = (
        benchmark.data_directory / "crops" / "used-parts-30px",
        benchmark.data_directory / "benchmark" / "leaded-parts",
    )

    def create_seeded_runs(network, **settings):
        return [create_run(crops, network, seed=seed, **settings) for seed in SEEDS]

    hidden = {count: create_seeded_runs("shallow", hidden=count) for count in PAPER_HIDDEN}
    svms = {
        (kernel, count): create_seeded_runs("pca-svm", kernel=kernel, components=count)
        for kernel in PAPER_KERNELS
        for count in COMPONENTS
    }
    filters = {number: create_seeded_runs("tiny-cnn", filters=number) for number in (1, 2, 3)}
    headline = {
        "shallow, 80 neurons": (93.5, hidden[80]),
        "the same, without rotated copies": ("", create_seeded_runs("shallow", augment="none")),
        "pca-svm, cubic, 20 components": (94.6, svms["cubic", 20]),
        "tiny-cnn, configuration 1": (98.4, filters[1]),
        "the same, 40 epochs, augmented": ("", create_seeded_runs("tiny-cnn", epochs=40, augment="auto")),
        "auto": ("", create_seeded_runs("auto")),
    }
    scenes = {name: create_run(rig / "train.json", name, finder="edges") for name in ("shallow", "pca-svm", "tiny-cnn")}
    scenes["tiny-cnn, 150 epochs, augmented"] = create_run(
        rig / "train.json", "tiny-cnn", finder="edges", epochs=150, augment="any"
    )
    scenes["auto"] = create_run(rig / "train.json", "auto", finder="edges")
    groups = [*hidden.values(), *svms.values(), *filters.values(), *(runs for _, runs in headline.values())]
    benchmark.train_runs([*scenes.values(), *(run for runs in groups for run in runs)])

    rows = [
        (name, paper, benchmark.format_accuracy(runs), benchmark.format_parameter_count(runs[0]))
        for name, (paper, runs) in headline.items()
    ]
    print_table("Test accuracy, percent", ["network", "paper", "ours", "parameters"], rows)
    rows = [(count, PAPER_HIDDEN[count], benchmark.format_accuracy(runs)) for count, runs in hidden.items()]
    print_table("Its Table 1", ["hidden neurons", "paper", "ours"], rows)
    rows = [
        (kernel, paper, *(benchmark.format_accuracy(svms[kernel, count]).split()[0] for count in COMPONENTS))
        for kernel, paper in PAPER_KERNELS.items()
    ]
    print_table("Its Figure 13", ["kernel", "paper, no PCA", *(str(count or "no PCA") for count in COMPONENTS)], rows)
    print_table(
        "Its Figure 15",
        ["configuration", "ours"],
        [(n, benchmark.format_accuracy(runs)) for n, runs in filters.items()],
    )

    recognizers = {
        f"edges, {name}": Recognizer(finder="edges", namer=run.get_directory(benchmark.work_directory))
        for name, run in scenes.items()
    }
    recognizers["partsight, five examples a part"] = Recognizer()
    recognizers["partsight, five examples a part"].teach_set(rig / "teach.json")
    rows = [(name, *evaluate_scenes(recognizer, rig / "test.json")) for name, recognizer in recognizers.items()]
    print_table("Whole scenes", ["pipeline", "found", "of those, named correctly, %", "F1"], rows)


if __name__ == "__main__":
    main()
