import numpy as np
import pytest

from partsight.synthesis.color_jitter import ColorJitter, apply_color_jitter

IMAGE = np.random.default_rng(0).integers(0, 128, (8, 8, 4), np.uint8)


def test_the_defaults_change_nothing():
    assert np.array_equal(apply_color_jitter(IMAGE, ColorJitter(), np.random.default_rng(0)), IMAGE)


def test_the_exposure_mean_is_a_log_gain():
    jittered = apply_color_jitter(IMAGE[..., :3], ColorJitter(exposure_mean=np.log(2)), np.random.default_rng(0))
    assert np.array_equal(jittered, 2 * IMAGE[..., :3])


@pytest.mark.parametrize("setting", ["exposure_sigma", "channel_sigma", "warmth_sigma", "gamma_sigma"])
def test_a_setting_changes_the_colors_and_not_the_mask(setting):
    jittered = apply_color_jitter(IMAGE, ColorJitter(**{setting: 1}), np.random.default_rng(0))
    assert not np.array_equal(jittered[..., :3], IMAGE[..., :3])
    assert np.array_equal(jittered[..., 3], IMAGE[..., 3])
