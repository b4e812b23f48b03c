from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from partsight.classification.background import BackgroundMatch
from partsight.classification.gallery_classifier import GalleryClassifier
from partsight.classification.support_set import ClassIndex, SupportSet
from partsight.embedding.embedder import EMBEDDING_SIZE, normalize_vectors

PROTOTYPES = normalize_vectors(np.random.default_rng(0).normal(size=(60, EMBEDDING_SIZE)))
WASHER, NUT, UNTAUGHT = 0, 1, 2
SAME_VIEWPOINT, UNKNOWN_VIEWPOINT = BackgroundMatch(viewpoint=0), BackgroundMatch()


def sample_embeddings(*prototypes, seed=0):
    noise = np.random.default_rng(seed).normal(0, 0.015, (len(prototypes), EMBEDDING_SIZE))
    return normalize_vectors(PROTOTYPES[list(prototypes)] + noise).astype(np.float32)


def compute_log_sizes(*lengths):
    return np.log(np.outer(lengths, [0.01, 0.01])).astype(np.float32)


def build_support_set(parts, example_count=5):
    """`parts` gives each name its prototype and length."""
    seeds = iter(range(1, 10_000))
    return SupportSet.from_examples(
        {
            name: [
                (sample_embeddings(*[prototype] * 8, seed=next(seeds)), compute_log_sizes(length)[0])
                for _ in range(example_count)
            ]
            for name, (prototype, length) in parts.items()
        }
    )


def classify_parts(classifier, parts, match):
    prototypes, lengths = zip(*parts, strict=True)
    return classifier.classify_embeddings(sample_embeddings(*prototypes), compute_log_sizes(*lengths), match)


@pytest.fixture(scope="module")
def support():
    """Two washers that look the same, and a nut."""
    return build_support_set({"small": (WASHER, 1), "large": (WASHER, 1.4), "nut": (NUT, 1)})


@pytest.fixture(scope="module")
def classifier(support):
    return GalleryClassifier(support)


@pytest.mark.parametrize("copy_count", [1, 40])
def test_absolute_size_decides_only_in_a_taught_viewpoint(classifier, copy_count):
    washers = [(WASHER, 1.4)] * copy_count
    assert {one.name for one in classify_parts(classifier, washers, SAME_VIEWPOINT)} == {"large"}
    for prediction in classify_parts(classifier, washers, UNKNOWN_VIEWPOINT):
        assert (prediction.name, set(prediction.candidates)) == (None, {"small", "large"})


@given(zoom=st.floats(0.05, 20))
def test_size_ratios_in_one_image_decide_at_any_zoom(classifier, zoom):
    washers = [(WASHER, zoom), (WASHER, 1.4 * zoom)] * 2
    assert [one.name for one in classify_parts(classifier, washers, UNKNOWN_VIEWPOINT)] == ["small", "large"] * 2


def test_another_part_in_the_image_establishes_the_zoom(classifier):
    predictions = classify_parts(classifier, [(WASHER, 1.4), (NUT, 1.4), (NUT, 1.4)], UNKNOWN_VIEWPOINT)
    assert [prediction.name for prediction in predictions] == ["small", "nut", "nut"]


def test_sizes_taught_from_unrelated_distances_decide_nothing(support):
    classifier = GalleryClassifier(replace(support, viewpoints=np.arange(15)))
    assert classifier.indistinguishable_classes["small"] == {"large"}
    predictions = classify_parts(classifier, [(WASHER, 1), (WASHER, 1.4), (NUT, 1)], UNKNOWN_VIEWPOINT)
    assert [prediction.name for prediction in predictions] == [None, None, "nut"]


def test_a_shared_part_links_teaching_images_at_different_distances(support):
    """The nut lies beside each washer, and the large washer's images are from twice as far."""
    viewpoints = np.array([0] * 5 + [1] * 5 + [0, 0, 0, 1, 1])
    log_sizes = support.log_sizes - np.log(2) * viewpoints[:, None]
    classifier = GalleryClassifier(replace(support, viewpoints=viewpoints, log_sizes=log_sizes))
    washers = [(WASHER, 3), (WASHER, 4.2)] * 2
    assert [one.name for one in classify_parts(classifier, washers, UNKNOWN_VIEWPOINT)] == ["small", "large"] * 2


def test_an_untaught_size_in_a_taught_viewpoint_gets_no_name(classifier):
    assert classify_parts(classifier, [(NUT, 1.5)], SAME_VIEWPOINT)[0].name is None
    assert classify_parts(classifier, [(NUT, 1.5)], UNKNOWN_VIEWPOINT)[0].name == "nut"


def test_copies_of_an_untaught_part_do_not_confirm_each_other(classifier):
    assert not any(one.is_known for one in classify_parts(classifier, [(UNTAUGHT, 1)] * 30, UNKNOWN_VIEWPOINT))


@given(st.lists(st.lists(st.floats(-9, 9) | st.just(np.nan), min_size=1), min_size=1))
def test_class_medians_equal_numpys(classes):
    expected = [np.nan if np.isnan(values).all() else np.nanmedian(values) for values in classes]
    medians = ClassIndex(list(map(len, classes))).compute_medians(np.concatenate(classes))
    assert medians == pytest.approx(expected, nan_ok=True)


def test_the_right_class_and_the_duplicates_are_found_among_many():
    classifier = GalleryClassifier(build_support_set({str(n): (7 if n == 41 else n, 1) for n in range(60)}, 3))
    predictions = classify_parts(classifier, [(59, 1), (0, 1), (7, 1)], SAME_VIEWPOINT)
    assert [prediction.name for prediction in predictions] == ["59", "0", None]
    duplicates = {name: others for name, others in classifier.indistinguishable_classes.items() if others}
    assert duplicates == {"7": {"41"}, "41": {"7"}}
