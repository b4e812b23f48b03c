import numpy as np
import pytest
from rig import STUDIO

from partsight.synthesis import kinds


@pytest.mark.parametrize("kind", kinds.KINDS)
def test_a_kind_is_repeatable_and_has_variants(kind):
    sprite = kinds.build_sprite(kind, 5)
    assert np.count_nonzero(sprite.color[..., 3]) > 500
    assert np.array_equal(sprite.color, kinds.build_sprite(kind, 5).color)
    variants = (kinds.build_sprite(kind, 5, variant=variant) for variant in range(1, 6))
    assert any(not np.array_equal(sprite.color, variant.color) for variant in variants)


def test_compositing_limits_overlap_and_reports_occlusion():
    compositor, chip = STUDIO.create_compositor(), kinds.build_sprite("chip", 0)
    assert compositor.place_sprite(chip, (200, 200), 100, 0)
    assert not compositor.place_sprite(chip, (250, 200), 100, 0, max_overlap=0.2)
    assert compositor.place_sprite(chip, (250, 200), 100, 0)
    assert compositor.compute_occlusion_fractions() == pytest.approx([0, 0.5, 0], abs=0.07)
