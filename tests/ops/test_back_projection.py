import fixtures as fx
import numpy as np
import pytest

from rawsr_jax import InputError, ops
from rawsr_jax.models import build_model

TRUTH = np.random.default_rng(0).uniform(0.2, 0.8, (8, 12, 1)).astype("f4")


def projected(guess, measured, step=1.0):
    (plane,), (pixels,) = ops.rgb_to_planes(guess), ops.rgb_to_planes(measured, 2)
    plane = ops.back_project(ops.linear_to_root(plane), ops.linear_to_root(pixels), np.float32(1), step)
    return ops.planes_to_rgb([ops.root_to_linear(plane)])


def test_a_picture_whose_mean_light_agrees_is_left():
    np.testing.assert_allclose(projected(TRUTH, fx.halved(TRUTH)), TRUTH, atol=1e-6)


def test_a_whole_step_brings_each_mean_to_its_pixel_and_none_changes_nothing():
    guess = TRUTH * np.random.default_rng(1).uniform(0.8, 1.2, TRUTH.shape).astype("f4")
    assert np.abs(fx.halved(guess - TRUTH)).max() > 0.04
    np.testing.assert_allclose(fx.halved(projected(guess, fx.halved(TRUTH))), fx.halved(TRUTH), atol=3e-3)
    np.testing.assert_allclose(projected(guess, fx.halved(TRUTH), 0.0), guess, atol=1e-6)


@pytest.mark.parametrize("guess, expected", [(1.5, 1.5), (0.7, 1.0)])
def test_a_full_pixel_raises_and_never_lowers(guess, expected):
    result = projected(np.full((4, 4, 1), guess, "f4"), np.ones((2, 2, 1), "f4"))
    np.testing.assert_allclose(result, expected, atol=1e-6)


def test_a_network_for_a_mosaic_refuses_it():
    with pytest.raises(InputError, match="sensor must be linear"):
        build_model("fast", {"back_projection": True})
