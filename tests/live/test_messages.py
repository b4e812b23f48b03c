import pytest

from partsight.live.messages import format_warning
from partsight.live.total_counter import MotionProblem


@pytest.mark.parametrize(
    ("template", "count", "expected"),
    [
        (MotionProblem.GAP.value, 1, "The stream had 1 gap, in which parts may have passed."),
        (MotionProblem.GAP.value, 2, "The stream had 2 gaps, in which parts may have passed."),
        ("{} {part was|parts were} lost. Find {it|them}.", 1, "1 part was lost. Find it."),
        ("{} {part was|parts were} lost. Find {it|them}.", 11, "11 parts were lost. Find them."),
        ("Spread them out.", 3, "Spread them out."),
    ],
)
def test_a_warning_agrees_with_its_count(template, count, expected):
    assert format_warning(template, count) == expected
