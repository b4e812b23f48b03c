import numpy as np
import pytest

from partsight.segmentation.links import merge_linked_groups
from partsight.segmentation.multiscale import select_scales
from partsight.segmentation.votes import FIRST_LINK_CHANNEL, STRIDE, UNIT_SIGMA, VOTE_CHANNELS, cluster_votes


def create_votes(labels, ellipses):
    """Perfect votes. An ellipse is a center in cells, and how far it is stretched along x (or, if negative, y)."""
    votes = np.zeros((VOTE_CHANNELS, *labels.shape), np.float32)
    rows, columns = np.indices(labels.shape)
    for label, (x, y, elongation) in enumerate(ellipses, 1):
        own, sigma_in_cells = labels == label, UNIT_SIGMA * np.exp(abs(elongation)) / STRIDE
        votes[0, own], votes[1, own], votes[3, own] = (
            (x - columns[own]) / sigma_in_cells,
            (y - rows[own]) / sigma_in_cells,
            elongation,
        )
    return votes


def test_crossing_bars_are_two_parts_and_the_covered_one_stays_whole():
    labels = np.zeros((9, 9), int)
    labels[4, :], labels[:, 4] = 1, 2
    clusters = cluster_votes(create_votes(labels, [(4, 4, 1), (4, 4, -1)]), labels > 0)
    assert np.array_equal(clusters == clusters[4, 0], labels == 1)
    assert np.array_equal(clusters == clusters[0, 4], labels == 2)


@pytest.mark.parametrize(("link", "part_count", "is_ambiguous"), [(4, 1, False), (-0.5, 2, True), (-4, 2, False)])
def test_links_decide_whether_groups_that_meet_are_one_part(link, part_count, is_ambiguous):
    labels = np.array([[1, 1, 1, 2, 2, 2]] * 2)
    votes = create_votes(labels, [])
    votes[FIRST_LINK_CHANNEL:] = link
    groups = merge_linked_groups(votes, labels, np.ones(labels.shape), 0.3)
    assert (groups.labels.max(), bool(groups.ambiguous_pairs)) == (part_count, is_ambiguous)


def test_links_do_not_wrap_round_the_edge():
    labels = np.array([[0, 0, 0, 0, 0, 1], [2, 0, 0, 0, 0, 0]])
    votes = np.full((VOTE_CHANNELS, 2, 6), 4, np.float32)
    assert merge_linked_groups(votes, labels, np.ones((2, 6)), 0.3).labels.max() == 2


@pytest.mark.parametrize(("lengths", "pass_count"), [([], 0), ([50], 1), ([30, 60, 180], 1), ([20, 25, 600], 2)])
def test_one_pass_serves_parts_of_similar_size(lengths, pass_count):
    assert len(select_scales(lengths)) == pass_count
