import fixtures as fx
import jax
import numpy as np
import pytest
import skimage.data
from scipy import ndimage

from rawsr_jax import ops, restore, upscale, upscale_files
from rawsr_jax.app.photograph import Photograph
from rawsr_jax.frame import Box, Frame
from rawsr_jax.measure.noise import measure_noise
from rawsr_jax.measure.patches import even_patches

ENGINES = [("fast", fx.CELLS["RGGB"]), ("bayes", fx.CELLS["RGGB"]), ("bayes", fx.X_TRANS)]


def noisy(values, shot, read):
    return values + np.random.default_rng(0).normal(size=values.shape) * np.sqrt(shot * values + read)


@pytest.mark.parametrize("model, cell", ENGINES)
def test_dead_pixels_leave_no_mark(tmp_path, model, cell):
    values = noisy(np.linspace([0.1, 0.3, 0.2], [0.2, 0.25, 0.1], 192)[:, None].repeat(192, 1), 3e-5, 4e-8)
    clean = upscale(fx.write_dng(tmp_path / "a.dng", values, cell), model=model)
    values[np.arange(10, 180, 17), np.arange(12, 180, 18)] = values[60, 140:142] = 0
    marks = upscale(fx.write_dng(tmp_path / "a.dng", values, cell), model=model).astype(int) - clean
    assert np.abs(marks).max() / 257 < 6


@pytest.mark.parametrize("name", ["astronaut", "coffee", "page"])
def test_a_sharp_picture_has_no_site_taken_for_dead(name):
    scene = np.atleast_3d(getattr(skimage.data, name)()) / 255 * np.ones(3)
    mosaic = noisy(fx.mosaicked(fx.captured(scene[: len(scene) // 2 * 2])), 3e-5, 4e-8).astype("f4")
    assert (jax.jit(ops.remove_hot_pixels)(mosaic, np.array([3e-5, 4e-8])) <= mosaic[3:-3, 3:-3]).all()


@pytest.mark.parametrize("model, cell", ENGINES)
@pytest.mark.parametrize("level, shot, read", [(0.004, 1e-3, 9e-6), (0.02, 4e-3, 4e-5)])
def test_removing_noise_neither_darkens_nor_tints_shadows(tmp_path, model, cell, level, shot, read):
    color = level / fx.GAINS
    path = fx.write_dng(tmp_path / "a.dng", noisy(np.broadcast_to(color, (384, 384, 3)), shot, read), cell, black=1024)
    (outcome,) = upscale_files(path, format="dng", model=model)
    np.testing.assert_allclose(fx.read_linear(outcome.destination)[0].mean((0, 1)), color, rtol=0.04)


@pytest.mark.parametrize("cell, share", [(fx.CELLS["RGGB"], 0.055), (None, 0.09)])
def test_removed_noise_leaves_little_weave(cell, share):
    values = noisy(np.full((384, 384, 3), 0.2) / fx.GAINS, 2e-3, 0)
    result = restore(fx.mosaicked(values, cell) if cell else values, cell, fx.GAINS)[32:-32, 32:-32]
    assert np.std(result[1:-1, 1:-1] - ops.binomial(result)) < share * np.sqrt(2e-3 * 0.2)


@pytest.mark.parametrize(
    "stated, believed", [((1.2e-3, 1e-6), True), ((2e-2, 1e-6), False), ((1e-3, 1e-2), False), ((1e-5, 1e-9), False)]
)
def test_a_noise_profile_is_believed_only_if_the_pixels_bear_it_out(tmp_path, stated, believed):
    values = noisy(ndimage.gaussian_filter(fx.sensed(fx.scene(384, 512)), (1, 1, 0)), 1e-3, 1e-6)
    told, untold = (
        Photograph(fx.write_dng(tmp_path / "a.dng", values, tags=tags), "bayes").measured.noise
        for tags in ([(51041, "d", 2, stated)], [])
    )
    np.testing.assert_allclose(told, stated if believed else untold, rtol=1e-6)


@pytest.mark.parametrize("model", ["fast", "bayes"])
def test_greens_that_disagree_by_place_leave_no_weave(tmp_path, model):
    values = noisy(np.full((256, 256, 3), 0.3) / fx.GAINS, 1e-4, 1e-7)

    def weave():
        result = upscale(fx.write_dng(tmp_path / "a.dng", values), model=model) / 257
        sides = np.stack([result[:, :128], result[:, -128:]])
        return sides.reshape(2, 128, 4, 32, 4, 3).mean((1, 3)).std((1, 2)).max()

    equal = weave()
    values[1::2, :, 1] *= np.linspace(0.98, 1.02, 256)
    assert weave() < equal + 0.05 < 0.13


@pytest.mark.parametrize("level, understated", [(0.05, 1), (0.05, 2), (0.3, 1), (0.3, 2)])
def test_noise_does_not_hide_unequal_greens(level, understated):
    mosaic, noise = noisy(np.full((528, 528), level), 7.5e-5 * understated, 1e-7), np.array([7.5e-5, 1e-7])
    equal = np.asarray(ops.green_imbalance(mosaic, noise))
    mosaic[::2, 1::2] *= 1.015
    found = np.asarray(ops.green_imbalance(mosaic, noise)) - equal
    assert (found[::2, 1::2] - found[1::2, ::2]).mean() / level == pytest.approx(0.015, rel=0.2)


def test_the_finest_stripes_are_not_taken_for_unequal_greens():
    stripes = np.tile([[0.3], [0.4]], (20, 40))
    assert np.abs(ops.green_imbalance(stripes, np.array([1e-4, 1e-7]))).max() < 1e-4


@pytest.mark.parametrize("cell", [fx.CELLS["RGGB"], fx.X_TRANS])
def test_a_frame_full_of_fine_lines_is_not_taken_for_noise(tmp_path, cell):
    y, x = np.indices((600, 600))
    values = noisy((0.3 + 0.15 * np.sin((0.9 + y / 900) * (x + 0.8 * y)))[..., None] / fx.GAINS, 1e-4, 1e-7)
    shot, read = Photograph(fx.write_dng(tmp_path / "a.dng", values, cell), "bayes").measured.noise
    assert 0.3 * shot + read < 0.1 * 0.15**2 / 2  # a tenth of the lines' own variance


def measured_variance(values, level):
    frame = Frame(values.astype("f4"), None, np.zeros((1, 1, 1)), np.ones(3), fx.GAINS, np.eye(3), Box(0, 0, 256, 256))
    return np.polyval(measure_noise(frame, even_patches(frame).values), level)


@pytest.mark.parametrize("shot", [3e-5, 1e-3])
@pytest.mark.parametrize("blown", [False, True])
def test_texture_all_over_a_full_colour_raw_is_not_taken_for_noise(shot, blown):
    grass = fx.linear(skimage.data.grass()[..., None] / 255)
    values = fx.halved(grass * np.linspace(0.3, 1, 512)[:, None] * [0.3, 0.8, 0.2])
    values += np.random.default_rng(0).normal(size=values.shape) * np.sqrt(shot * values)
    values[:80] = 1 if blown else values[:80]
    assert 0.7 < measured_variance(values, 0.08) / (shot * 0.08) < 1.4


def test_noise_that_the_colours_share_counts_where_plain_areas_show_it():
    light, rng = np.tile(np.linspace(0.02, 0.6, 256)[:, None], (256, 1, 1)), np.random.default_rng(0)
    values = light + (rng.normal(size=light.shape) + 0.2 * rng.normal(size=(256, 256, 3))) * np.sqrt(3e-4 * light)
    assert 0.7 < measured_variance(values, 0.2) / (3e-4 * 0.2) < 1.4


def test_colours_that_agree_exactly_say_nothing_of_the_noise():
    values = fx.halved(fx.linear(skimage.data.grass()[..., None] / 255))
    values += np.random.default_rng(0).normal(size=values.shape) * np.sqrt(1e-3 * values)
    assert measured_variance(values.repeat(3, -1), 0.2) > 1e-3 * 0.2


def test_the_deep_shadows_of_a_noiseless_merge_keep_their_level():
    values = fx.mosaicked(np.ones((192, 192, 3)) / fx.GAINS) * np.linspace(1, 2, 192) * 2.0**-14
    np.testing.assert_allclose(restore(values, "RGGB", fx.GAINS).mean((0, 1)), 1.5 * 2.0**-14, rtol=0.045)
