import dataclasses
import os
import subprocess
import sys
import time
import weakref

import fixtures as fx
import jax
import numpy as np
import pytest

from rawsr_jax import InputError, upscale
from rawsr_jax.frame import Box
from rawsr_jax.models import load_weights
from rawsr_jax.runtime import int8, processor
from rawsr_jax.runtime.tiler import Tiles


@pytest.mark.parametrize("size, stride", [(1, 1), (2, 2), (3, 1)])
def test_a_convolution_in_8_bits_is_close_and_saturates(size, stride):
    rng = np.random.default_rng(0)
    ranges, kernel = 2.0 ** rng.integers(-2, 3, 8), rng.normal(size=(size, size, 8, 32)).astype("f4")
    x = (rng.uniform(-1.5, 1.5, (1, 8, 8, 8)) * ranges).astype("f4")
    layout = ("NHWC", "HWIO", "NHWC")
    exact = jax.lax.conv_general_dilated(x.clip(-ranges, ranges), kernel, (stride,) * 2, "VALID", None, None, layout)
    ours = jax.jit(int8.convolve, static_argnums=1)(x, (stride,) * 2, **int8.quantized(kernel, ranges))
    assert 0 < np.std(ours - exact) < 0.015 * np.std(exact)


def test_8_bits_cost_nothing_in_a_picture_a_sky_or_a_shadow(tmp_path, monkeypatch):
    monkeypatch.setattr(processor, "has_int8", lambda: True)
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


def test_ranges_that_do_not_fit_are_refused(tmp_path):
    (tmp_path / "w").write_bytes(dataclasses.replace(load_weights("fast"), ranges={"up": np.ones(3)}).to_bytes())
    with pytest.raises(InputError, match="ranges that do not fit"):
        load_weights(tmp_path / "w")


def test_tiles_are_spread_over_devices_and_give_the_same_pixels(tmp_path):
    path = fx.write_dng(tmp_path / "a.dng", fx.sensed(fx.scene(400, 700)))
    code = (
        "import sys, numpy, rawsr_jax; from rawsr_jax.pipeline.tile_program import render_tile; "
        "numpy.save(sys.argv[2], rawsr_jax.upscale(sys.argv[1], model='bayes')); "
        "assert render_tile.programs.cache_info().currsize == 2"
    )
    environment = {**os.environ, "JAX_NUM_CPU_DEVICES": "2"}
    subprocess.run([sys.executable, "-c", code, path, tmp_path / "two.npy"], env=environment, check=True)
    np.testing.assert_array_equal(np.load(tmp_path / "two.npy"), upscale(path, model="bayes"))


@pytest.mark.parametrize("anchor", [0, -6])
def test_no_more_than_two_rows_of_tiles_are_held(anchor):
    alive, most = weakref.WeakValueDictionary(), 0

    def compute(top, left):
        alive[top] = tile = np.full((600, 600, 1), (top - anchor) // 600, "i1")
        return tile

    bands = []
    for band in Tiles(compute, 600, 1, "i1", (anchor, 0)).bands(Box(0, 0, 8, 3000)):
        time.sleep(0.02)  # for the workers to get as far ahead as they may
        bands.append(band)
        most = max(most, len(alive))
    assert most == 2 and max(map(len, bands)) <= 256
    np.testing.assert_array_equal(np.concatenate(bands)[:, 0, 0], (np.arange(3000) - anchor) // 600)
