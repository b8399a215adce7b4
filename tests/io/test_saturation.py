import struct

import fixtures as fx
import numpy as np
import pytest

from rawsr_jax import upscale, upscale_files
from rawsr_jax.io.raws import read_raw

Y, X = np.indices((192, 192))
LAMP = (1 + 40 * np.exp(-((Y - 96) ** 2 + (X - 96) ** 2) / 2000))[..., None]


def exposed(light, full=1.0):
    rng = np.random.default_rng(0)
    values = light + rng.normal(size=light.shape) * np.sqrt(3e-5 * light)
    return np.minimum(values, full + rng.normal(0, 0.001, light.shape) * (np.max(full) < 1))


def linear(path, model="bayes"):
    return fx.read_linear(upscale_files(path, format="dng", model=model)[0].destination)


@pytest.mark.parametrize("light", [(0.2, 0.2, 0.012), (0.01, 0.1, 0.2), (0.1, 0.2, 0.12)], ids=["warm", "blue", "day"])
@pytest.mark.parametrize("cell", [fx.CELLS["RGGB"], fx.X_TRANS, None])
def test_each_colours_clipping_level_is_found_under_any_light(tmp_path, light, cell):
    full = np.array([0.8, 0.83, 0.86])
    found = read_raw(fx.write_dng(tmp_path / "a.dng", exposed(LAMP * light, full), cell)).frame.shading[0, 0]
    np.testing.assert_allclose(found, np.where(41 * np.array(light) > full, full, 1), atol=0.007)


def test_a_bright_plain_surface_is_not_taken_for_saturation(tmp_path):
    wall = np.dstack([0.3 + X / 600, 0 * X + 0.85, 0.5 + 0 * X])
    assert (read_raw(fx.write_dng(tmp_path / "a.dng", exposed(wall))).frame.shading == 1).all()


def test_nor_is_a_white_wall_in_a_raw_that_is_balanced_and_denoised(tmp_path):
    wall = np.where(Y < 120, 0.7 + 0.014 * X / 192, 0.2)[..., None] * np.ones(3)
    assert (read_raw(fx.write_dng(tmp_path / "a.dng", wall, None, gains=np.ones(3))).frame.shading == 1).all()


@pytest.mark.parametrize("model", ["fast", "bayes"])
def test_a_dng_is_at_its_white_level_where_blown_and_keeps_its_scale_elsewhere(tmp_path, model):
    light = LAMP * (0.2, 0.2, 0.035)
    result = linear(fx.write_dng(tmp_path / "a.dng", exposed(light, 0.9)), model)[0]
    assert result[172:212, 172:212].min() == 1
    np.testing.assert_allclose(result[:40, :40].mean((0, 1)), light[:20, :20].mean((0, 1)), rtol=0.02)


def test_a_dng_is_linear_up_to_saturation(tmp_path):
    ramp = np.linspace(0.5, 1.1, 600)[:, None] * np.ones((32, 1, 3))
    result = linear(fx.write_dng(tmp_path / "a.dng", np.minimum(ramp, 1)))[0]
    np.testing.assert_allclose(fx.halved(result)[:, 8:490], ramp[:, 8:490], atol=0.002)


def test_a_gain_map_clips_nothing_that_the_sensor_held(tmp_path):
    values = np.full((96, 96, 3), [0.4, 0.8, 0.5])
    values[:32] = 1
    gain = (9, struct.pack(">10I4dIf", 0, 0, 96, 96, 0, 1, 1, 1, 1, 1, 1, 1, 0, 0, 1, 2))
    result, tags = linear(fx.write_dng(tmp_path / "a.dng", values, tags=[fx.opcode_list(51009, gain)]))
    assert result[:56].min() == 1
    np.testing.assert_allclose(result[-1, -1] * 2 ** np.divide(*tags[50730]), [0.8, 1.6, 1], atol=0.002)


@pytest.mark.parametrize(
    "model, cell", [("fast", fx.CELLS["RGGB"]), ("bayes", fx.CELLS["RGGB"]), ("bayes", fx.X_TRANS)]
)
def test_small_blown_areas_have_no_coloured_specks(tmp_path, model, cell):
    y, x = np.indices((384, 384))
    inside = np.hypot(y % 48 - 24, x % 48 - 24)
    scene = np.where(inside < 12, 1.6, 0.05)[..., None] / fx.GAINS
    result = upscale(fx.write_dng(tmp_path / "a.dng", exposed(fx.halved(scene)), cell), model=model) / 257
    assert np.ptp(result[inside < 7], axis=-1).max() < 8


@pytest.mark.parametrize("cell", [fx.CELLS["RGGB"], fx.X_TRANS, None])
@pytest.mark.parametrize("edge", [48, 49])
def test_a_highlight_does_not_spread_into_a_strong_colour(tmp_path, cell, edge):
    yellow = np.array([0.7, 0.6, 0.05])
    scene = np.where(X[:96, :96, None] < edge, 1, yellow / fx.GAINS)
    result = linear(fx.write_dng(tmp_path / "a.dng", scene, cell))[0] * fx.GAINS
    beside = result[16:-16, 2 * edge + 2 * (cell is not None) : 2 * edge + 4, 2]  # a mosaic's first site is unknown
    assert beside.mean(0).max() < 0.3
