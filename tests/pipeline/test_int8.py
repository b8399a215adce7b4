import dataclasses

import fixtures as fx
import jax
import numpy as np
import pytest

from rawsr_jax import InputError, restore, upscale
from rawsr_jax.models import load_weights
from rawsr_jax.runtime import int8


@pytest.mark.parametrize("size, stride", [(1, 1), (2, 2), (3, 1)])
def test_a_convolution_in_8_bits_is_close_and_saturates(size, stride):
    rng = np.random.default_rng(0)
    ranges, kernel = 2.0 ** rng.integers(-2, 3, 8), rng.normal(size=(size, size, 8, 32)).astype("f4")
    x = (rng.uniform(-1.5, 1.5, (1, 8, 8, 8)) * ranges).astype("f4")
    layout = ("NHWC", "HWIO", "NHWC")
    exact = jax.lax.conv_general_dilated(x.clip(-ranges, ranges), kernel, (stride,) * 2, "VALID", None, None, layout)
    ours = jax.jit(int8.convolve, static_argnums=1)(x, (stride,) * 2, **int8.quantized(kernel, ranges))
    assert 0 < np.std(ours - exact) < 0.015 * np.std(exact)


def test_8_bits_cost_nothing_in_a_picture_a_sky_or_a_shadow(tmp_path, in_int8):
    sky = np.linspace([0.3, 0.45, 0.7], [0.36, 0.5, 0.73], 256)[:, None].repeat(512, 1)
    truth = np.vstack([fx.scene(512, 512)[:256], sky, sky / 5])
    values = fx.captured(truth)
    path = fx.write_dng(
        tmp_path / "a.dng", values + np.random.default_rng(0).normal(size=values.shape) * np.sqrt(5e-5 * values)
    )
    weights = load_weights("fast")
    rounded, exact = (upscale(path, model=model) for model in (weights, dataclasses.replace(weights, ranges={})))
    assert 48 < fx.psnr(rounded, exact) < 80
    for part, loss in ((np.s_[:250], 0.03), (np.s_[280:490], 0.4), (np.s_[540:], 0.4)):
        assert fx.psnr(rounded[part], truth[part]) > fx.psnr(exact[part], truth[part]) - loss


@pytest.mark.parametrize("name, cell", [("fast", fx.CELLS["RGGB"]), ("fast_xtrans", fx.X_TRANS), ("fast_linear", None)])
@pytest.mark.parametrize("level, shot, read", [(0.2, 1e-3, 1e-6), (0.02, 4e-3, 4e-5), (0.004, 1e-3, 9e-6)])
def test_8_bits_neither_tint_nor_roughen_noise_of_any_strength(in_int8, name, cell, level, shot, read):
    values = np.full((384, 384, 3), level) / fx.GAINS
    values += np.random.default_rng(0).normal(size=values.shape) * np.sqrt(shot * values + read)
    values, weights = fx.mosaicked(values, cell) if cell else values, load_weights(name)
    rounded, exact = (
        restore(values, cell, fx.GAINS, model=model) for model in (weights, dataclasses.replace(weights, ranges={}))
    )
    assert np.abs((rounded - exact).mean((0, 1))).max() < 0.01 * np.sqrt(shot * level + read)
    assert 0 < np.std(rounded - exact) < 0.25 * exact.std((0, 1)).mean()


def test_a_rounded_kernel_answers_an_even_input_as_the_exact_one_does():
    kernel = np.random.default_rng(0).normal(size=(3, 3, 16, 32)).astype("f4")
    rounded = int8.quantized(kernel, np.full(16, 127.0))
    errors = rounded["kernel"] - kernel / rounded["after"]
    assert np.abs(errors.sum((0, 1))).max() < 0.501 and errors.std() < 0.32  # plain rounding has 0.29


def test_ranges_that_do_not_fit_are_refused(tmp_path):
    (tmp_path / "w").write_bytes(dataclasses.replace(load_weights("fast"), ranges={"up": np.ones(3)}).to_bytes())
    with pytest.raises(InputError, match="ranges that do not fit"):
        load_weights(tmp_path / "w")
