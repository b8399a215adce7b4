import dataclasses

import fixtures as fx
import jax
import numpy as np
import pytest
from PIL import Image
from scipy import ndimage

from rawsr_jax import InputError, ops, upscale
from rawsr_jax.app.photograph import Photograph
from rawsr_jax.frame import Box
from rawsr_jax.io.profiles import SRGB
from rawsr_jax.models import load_weights
from rawsr_jax.pipeline.enlarger import Enlarger
from rawsr_jax.sampling import RGGB

TRUTH = fx.scene(384, 512)


@pytest.fixture
def raw(tmp_path):
    return fx.write_dng(tmp_path / "a.dng", fx.captured(TRUTH), fx.CELLS["GRBG"], preview=fx.styled(fx.halved(TRUTH)))


def test_each_engine_beats_the_one_below(raw):
    ahd = Image.fromarray(fx.as_uint8(fx.libraw(raw))).resize((512, 384), Image.LANCZOS)
    bayes, fast = (fx.psnr(upscale(raw, model=model, reference="none"), TRUTH) for model in ("bayes", "fast"))
    assert bayes > fx.psnr(np.asarray(ahd), TRUTH) + 0.5
    assert fast > bayes + 1.5


@pytest.mark.parametrize("model", ["fast", "bayes"])
def test_tiles_equal_the_whole_image(raw, model, in_float32):
    photograph = Photograph(raw, model)
    finish = photograph.finish(SRGB, "uint16")
    small = Enlarger(photograph.raw.frame, photograph.measured, finish, tile=100).pixels()
    assert np.abs(small.astype(int) - photograph.enlarger(finish).pixels()).max() <= 2


def test_in_8_bits_tiles_differ_only_where_a_rounding_tips(raw, monkeypatch):
    monkeypatch.setattr("rawsr_jax.runtime.processor.has_int8", lambda: True)
    photograph = Photograph(raw, "fast")
    finish = photograph.finish(SRGB, "uint16")
    small = Enlarger(photograph.raw.frame, photograph.measured, finish, tile=100).pixels()
    assert fx.psnr(small, photograph.enlarger(finish).pixels()) > 65


def test_a_crop_has_the_full_runs_pixels(tmp_path):
    path = fx.write_dng(tmp_path / "a.dng", fx.sensed(fx.scene(430, 450)), fx.CELLS["BGGR"], preview=fx.scene(215, 225))
    np.testing.assert_array_equal(upscale(path, crop=(291, 287, 159, 40)), upscale(path)[574:654, 582:])
    with pytest.raises(InputError, match="outside the picture"):
        upscale(path, crop=(391, 377, 60, 40))


@pytest.mark.parametrize("model", ["fast", "bayes"])
def test_a_flat_field_has_no_grid_tint_or_border(tmp_path, model):
    sky = np.broadcast_to([0.4, 0.55, 0.8], (61, 83, 3))
    result = upscale(fx.write_dng(tmp_path / "a.dng", fx.sensed(sky)), model=model) / 257
    assert np.ptp(result, axis=(0, 1)).max() < 0.05
    np.testing.assert_allclose(result.mean((0, 1)), sky[0, 0] * 255, atol=0.1)


def test_in_a_noisy_sky_grid_and_banding_stay_under_one_level(tmp_path):
    sky = np.linspace([0.3, 0.45, 0.7], [0.36, 0.5, 0.73], 400)[:, None].repeat(400, 1)
    values = fx.sensed(sky) + np.random.default_rng(0).normal(size=sky.shape) * np.sqrt(2e-4 * fx.sensed(sky))
    error = upscale(fx.write_dng(tmp_path / "a.dng", values)) / 257 - 255 * sky.repeat(2, 0).repeat(2, 1)
    assert np.ptp(error.reshape(100, 8, 100, 8, 3).mean((0, 2)), axis=(0, 1)).max() < 0.5
    assert np.abs(error.mean(1) - error.mean((0, 1))).max() < 0.8 and np.abs(error.mean((0, 1))).max() < 0.8


@pytest.mark.parametrize("model", ["fast", "bayes"])
def test_bayes_and_fast_adapt_to_noise(tmp_path, model):
    values = fx.captured(TRUTH)
    values = values + np.random.default_rng(0).normal(size=values.shape) * np.sqrt(3e-3 * values + 1e-5)

    photograph = Photograph(fx.write_dng(tmp_path / "a.dng", values), model)

    def score(noise):
        measured, finish = photograph.measured._replace(noise=np.float32(noise)), photograph.finish(SRGB, "uint16")
        return fx.psnr(Enlarger(photograph.raw.frame, measured, finish).pixels(), TRUTH)

    assert score(photograph.measured.noise) > score((3e-3, 1e-5)) - 0.15 > score((1e-6, 1e-9)) + 0.5


@pytest.mark.parametrize("slope", [(1, 0.15), (0.15, 1), (1, 1), (1, -1)])
def test_bayes_is_truer_to_straight_edges_for_following_them(slope):
    y, x = np.indices((256, 256))
    truth = fx.halved(0.1 + 0.6 * ((slope[0] * y + slope[1] * x) % 50 < 25)[..., None].repeat(3, -1))
    mosaic = ops.rgb_to_mosaic(fx.halved(ndimage.gaussian_filter(truth, (0.7, 0.7, 0))))[..., None]
    sampling = ops.sensor_sampling(RGGB, 3, 1.4)
    filters = jax.jit(ops.sensor_filters, static_argnums=0)(sampling)
    unsteered = filters._replace(changes=filters.changes[..., : 2 * len(filters.patterns)])
    restore = jax.jit(ops.restore_bayes, static_argnums=3)
    steered, plain = (
        fx.psnr(np.asarray(restore(mosaic, np.ones(3), np.full(2, 1e-7), sampling, bank)), truth[8:-8, 8:-8])
        for bank in (filters, unsteered)
    )
    assert steered > plain + 0.15


def test_hot_pixels_go_and_stars_stay(tmp_path):
    stars = np.zeros((128, 128, 3))
    stars[41, 40] = 2.5
    values = fx.halved(ndimage.gaussian_filter(stars, (0.9, 0.9, 0))) / fx.GAINS + 0.004
    values[44, 44] = values[50, 21] = 0.8
    result = upscale(fx.write_dng(tmp_path / "a.dng", values)) / 65535
    assert result[38:45, 37:44].max((0, 1)).min() > 0.4
    assert result[70:].max() < 0.15


def test_a_value_that_is_not_finite_is_an_error(raw):
    weights = load_weights("fast")
    broken = dataclasses.replace(weights, variables=jax.tree.map(lambda x: x * np.nan, weights.variables))
    with pytest.raises(InputError, match="not finite"):
        Photograph(raw, broken)
    photograph = Photograph(raw, weights)
    photograph.measured = photograph.measured._replace(weights=broken)
    with pytest.raises(InputError, match="not finite"):
        photograph.enlarger(photograph.finish(SRGB, "uint16")).pixels(Box(0, 0, 8, 8))


def test_a_drawn_look_keeps_the_order_of_greys():
    ramp = np.linspace(0, 0.95, 50)[None, :, None].repeat(3, -1)
    look = jax.device_get(ops.draw_look(jax.random.key(1)))
    styled = ops.apply_look_to_image(ramp, look._replace(grid=0 * look.grid))[0].mean(-1)
    assert (np.diff(styled) > 0).all() and np.abs(styled - ramp[0, :, 0]).max() > 0.005
