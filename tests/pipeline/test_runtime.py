import os
import subprocess
import sys
import threading
import time
import weakref
from concurrent.futures import ThreadPoolExecutor

import fixtures as fx
import jax
import numpy as np
import pytest

import rawsr_jax
from rawsr_jax import upscale, upscale_files
from rawsr_jax.frame import Box
from rawsr_jax.measure import measurements
from rawsr_jax.models import Shot, load_weights
from rawsr_jax.pipeline import enlarger
from rawsr_jax.pipeline.tile_program import finish_tile, restore_tile
from rawsr_jax.runtime.kernels import inference_variables, run_model
from rawsr_jax.runtime.stored_jit import StoredJit
from rawsr_jax.runtime.tiler import Tiles


def test_tiles_are_spread_over_devices_and_give_the_same_pixels(tmp_path):
    path = fx.write_dng(tmp_path / "a.dng", fx.sensed(fx.scene(400, 700)))
    code = (
        "import sys, numpy, rawsr_jax; from rawsr_jax.pipeline.tile_program import restore_tile; "
        "numpy.save(sys.argv[2], rawsr_jax.upscale(sys.argv[1], model='bayes')); "
        "assert restore_tile.programs.cache_info().currsize == 2"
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


def test_kernels_that_were_prepared_on_the_host_give_the_models_own_result(in_float32):
    weights = load_weights("fast")
    shot = Shot(fx.mosaicked(fx.captured(fx.scene(96, 96)))[None].astype("f4"), fx.GAINS[None], np.full((1, 2), 1e-5))
    variables = inference_variables(weights, shot.gains[0], shot.noise[0])
    ours = jax.jit(lambda variables: run_model(weights.model, variables, shot))(variables)
    assert len(variables["winograd"]["GatedBlock_0"]["Conv_0"]["rows"]) == 6
    np.testing.assert_allclose(ours, jax.jit(weights.model.apply)(weights.variables, shot), atol=1e-4)


def test_one_compilation_of_the_model_serves_every_format_look_and_colour_space(tmp_path):
    path = fx.write_dng(tmp_path / "a.dng", fx.sensed(fx.scene()), preview=fx.styled(fx.scene()))
    restore_tile.programs.cache_clear()
    for options in ({}, {"format": "jpeg", "color_space": "adobe"}, {"format": "dng", "scale": 1}):
        assert upscale_files(path, model="bayes", **options)[0].status == "done"
    upscale(path, model="bayes", reference="none", linear=True)
    assert restore_tile.programs.cache_info().misses == 1


@pytest.mark.parametrize("call", ["upscale", "upscale_files", "restore"])
def test_the_program_that_restores_is_made_before_the_frame_is_measured(tmp_path, monkeypatch, call):
    values = fx.sensed(fx.scene())
    path, measure_noise = fx.write_dng(tmp_path / "a.dng", values), measurements.measure_noise

    def measure_later(*arguments):
        enlarger._AHEAD.submit(int).result()
        assert restore_tile.programs.cache_info().currsize == 1
        return measure_noise(*arguments)

    monkeypatch.setattr(measurements, "measure_noise", measure_later)
    for program in (restore_tile, finish_tile):
        program.programs.cache_clear()
    getattr(rawsr_jax, call)(fx.mosaicked(values) if call == "restore" else path)
    assert restore_tile.programs.cache_info().misses == finish_tile.programs.cache_info().misses == 1


def test_a_program_runs_while_another_of_its_function_is_compiled():
    class Own:  # whose traces are not stored
        pass

    tracing, done = threading.Event(), threading.Event()

    @StoredJit
    def double(slow, x):
        if slow:
            tracing.set()
            assert done.wait(60)
        return 2 * x

    with ThreadPoolExecutor(1) as pool:
        other = pool.submit(double, Own(), np.ones(1))
        assert tracing.wait(60) and double(None, np.ones(1)) == 2
        done.set()
        assert other.result() == 2
