"""The kit paper's tables: selective search on tools-white, CNN against SVM on dev-boards, and a 12 MP photo."""

import itertools
import time
from dataclasses import replace

import cv2
import numpy as np
from runs import Benchmark, create_run, measure_milliseconds, print_table

from partsight import Recognizer
from partsight.evaluation.report import Evaluation
from partsight.geometry.pyramid import ImagePyramid
from partsight.geometry.shape import compute_box_iou
from partsight.io.images import read_image
from partsight.io.labels import read_labeled_dataset
from partsight.segmentation.selective_search import SelectiveSearchSegmenter, merge_overlapping_regions

PAPER_SPACES = {"rgb": "87.96, 20", "hsv": "41.92, 22", "lab": "81.95, 197"}
PAPER_SIZES = {400: "89.76, 20, 1,905", 800: "90.77, 50, 3,756", 1200: "93.01, 51, 7,605", 1600: "91.95, 51, 13,998"}
PAPER_SIZES |= {2000: "91.67, 53, 22,289", 2400: "93.10, 50, 36,686"}
PAPER_CNN = {150: 99.2, 200: 99.2, 300: 99.35}
PAPER_SVM = {"pixels": 80.6, "aspect-hue": 68.7, "colour": 66.0, "censure": 66.7}
COLUMNS = ["MABO before Algorithm 1", "boxes", "MABO after", "boxes", "ms"]
SIMILARITIES = ("colour", "size", "fill")


def format_mabo(images, boxes) -> str:
    """Mean average best overlap: the best IoU of each label, averaged by class and then over classes."""
    best_ious = {}
    for (_, labels), predicted_boxes in zip(images, boxes, strict=True):
        for label, row in zip(labels, compute_box_iou([label.box for label in labels], predicted_boxes), strict=True):
            best_ious.setdefault(label.name, []).append(row.max(initial=0))
    return f"{100 * np.mean([np.mean(ious) for ious in best_ious.values()]):.1f}"


def evaluate_search(images, segmenter: SelectiveSearchSegmenter) -> list[str]:
    before, after, start = [], [], time.perf_counter()
    for pixels, _ in images:
        regions, _, scale_factor = segmenter.propose_regions(ImagePyramid(pixels))
        before.append(np.multiply([region.box for region in regions], scale_factor))
        after.append(
            np.multiply([region.box for region in merge_overlapping_regions(regions, segmenter.overlap)], scale_factor)
        )
    cells = [(format_mabo(images, boxes), f"{np.mean(list(map(len, boxes))):.0f}") for boxes in (before, after)]
    return [*cells[0], *cells[1], f"{1000 * (time.perf_counter() - start) / len(images):,.0f}"]


def print_segmentation_tables(images) -> None:
    default = SelectiveSearchSegmenter()
    rows = (
        (space, paper, *evaluate_search(images, replace(default, space=space))) for space, paper in PAPER_SPACES.items()
    )
    print_table("Its Table 1", ["space", "paper: MABO, boxes", *COLUMNS], rows)
    combinations = [combination for count in (1, 2, 3) for combination in itertools.combinations(SIMILARITIES, count)]
    segmenters = {
        " + ".join(combination): replace(default, **{f"by_{kind}": kind in combination for kind in SIMILARITIES})
        for combination in combinations
    }
    print_table(
        "Its Table 2",
        ["similarities", *COLUMNS],
        ((name, *evaluate_search(images, segmenter)) for name, segmenter in segmenters.items()),
    )
    rows = (
        (size, paper, *evaluate_search(images[::6], replace(default, size=size))) for size, paper in PAPER_SIZES.items()
    )
    print_table("Its Table 3, on every sixth photo", ["longer side", "paper: MABO, boxes, ms", *COLUMNS], rows)


def evaluate_pipeline(recognizer: Recognizer, images, large_paths) -> list[str]:
    evaluation = Evaluation(recognizer)
    for image in images:
        evaluation.add_image(image)
    scores, arrays = evaluation.metrics.compute_summary(), list(map(read_image, large_paths))
    times = [
        np.median([measure_milliseconds(lambda source=source: recognizer.find(source), 3) for source in inputs])
        for inputs in (arrays, large_paths)
    ]
    return [f"{100 * scores['mabo']:.1f}", f"{scores['f1']:.2f}", *(f"{ms:.0f}" for ms in times)]


def main() -> None:
    benchmark = Benchmark(__doc__)
    tools, boards = (benchmark.data_directory / "benchmark" / name for name in ("tools-white", "dev-boards"))

    def create_board_run(network, **settings):
        return create_run(boards / "train.json", network, test=boards / "test.json", **settings)

    classifiers = {
        f"kit-cnn, {size} px": (paper, create_board_run("kit-cnn", size=size)) for size, paper in PAPER_CNN.items()
    }
    classifiers |= {
        f"kit-svm, {name}": (paper, create_board_run("kit-svm", features=name)) for name, paper in PAPER_SVM.items()
    }
    classifiers["auto"] = "", create_board_run("auto")
    tools_run = create_run(tools / "train.json", "kit-cnn", finder="selective-search", epochs=25)
    benchmark.train_runs([*(run for _, run in classifiers.values()), tools_run])

    crop = read_labeled_dataset(boards / "test.json")[0].load_image_and_labels()[0]
    rows = [
        (
            name,
            paper,
            benchmark.format_accuracy([run]),
            benchmark.format_parameter_count(run),
            benchmark.measure_latency(run, crop),
        )
        for name, (paper, run) in classifiers.items()
    ]
    print_table("Its Tables 4 and 5", ["classifier", "paper", "ours", "parameters", "ms"], rows)
    images, large_paths = read_labeled_dataset(tools / "test.json"), []
    for index, image in enumerate(images[::6]):
        large_paths.append(benchmark.work_directory / f"12mp-{index}.jpg")
        enlarged = cv2.resize(image.load_image_and_labels()[0][..., ::-1], (4032, 3024), interpolation=cv2.INTER_CUBIC)
        noise = np.random.default_rng(0).integers(0, 7, (3024, 4032, 1), np.uint8).repeat(3, axis=2)
        cv2.imwrite(large_paths[-1], cv2.add(enlarged, noise), [cv2.IMWRITE_JPEG_QUALITY, 92])
    segmenters = "selective-search", "selective-search:size=350"
    recognizers = {
        f"{segmenter}, kit-cnn": Recognizer(finder=segmenter, namer=tools_run.get_directory(benchmark.work_directory))
        for segmenter in segmenters
    }
    recognizers["partsight, five examples a part"] = Recognizer()
    recognizers["partsight, five examples a part"].teach_set(tools / "teach.json")
    rows = ((name, *evaluate_pipeline(recognizer, images, large_paths)) for name, recognizer in recognizers.items())
    print_table("Its Table 6", ["pipeline", "MABO", "F1", "12 MP array, ms", "12 MP JPEG, ms"], rows)
    print_segmentation_tables([image.load_image_and_labels() for image in images])


if __name__ == "__main__":
    main()
