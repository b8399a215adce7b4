import fixtures as fx
import numpy as np
import pytest
from PIL import Image
from scipy import ndimage

from rawsr_jax import upscale
from rawsr_jax.app.photograph import Photograph
from rawsr_jax.io.profiles import SRGB
from rawsr_jax.io.raws import read_raw
from rawsr_jax.pipeline.enlarger import Enlarger
from rawsr_jax.sampling import SENSORS

TRUTH = fx.scene(384, 384)  # reduced, or its own softness would be taken for the lens's
SOFT = fx.halved(ndimage.gaussian_filter(fx.sensed(TRUTH), (1, 1, 0)))


@pytest.mark.parametrize("sensor", ["xtrans", "linear", "monochrome"])
def test_each_sensors_network_beats_the_solve(tmp_path, sensor):
    if sensor == "monochrome":
        truth = fx.encoded(fx.sensed(TRUTH)[..., 1:2]).repeat(3, -1)
        path = fx.write_dng(tmp_path / "a.dng", SOFT[..., 1:2], None, gains=None, from_srgb=None)
    else:
        truth, path = TRUTH, fx.write_dng(tmp_path / "a.dng", SOFT, fx.X_TRANS if sensor == "xtrans" else None)
    assert fx.psnr(upscale(path), truth) > fx.psnr(upscale(path, model="bayes"), truth) + 1


@pytest.mark.parametrize("orientation", range(1, 9))
def test_x_trans_is_known_however_it_is_turned_and_shifted(tmp_path, orientation):
    cell = np.roll(fx.X_TRANS, (orientation, orientation // 2), (0, 1)).tolist()
    frame = read_raw(fx.write_dng(tmp_path / "a.dng", SOFT[:41, :50], cell, orientation=orientation)).frame
    assert frame.sampling == SENSORS["xtrans"]


@pytest.mark.parametrize("cell", [np.roll(fx.X_TRANS, 1, 1).tolist(), None], ids=["xtrans", "linear"])
def test_tiles_equal_the_whole_image(tmp_path, in_float32, cell):
    photograph = Photograph(fx.write_dng(tmp_path / "a.dng", SOFT, cell), "fast")
    finish = photograph.finish(SRGB, "uint16")
    small = Enlarger(photograph.raw.frame, photograph.measured, finish, tile=120).pixels()
    assert np.abs(small.astype(int) - photograph.enlarger(finish).pixels()).max() <= 2


@pytest.mark.parametrize("shot", [0, 3e-4])
def test_a_flat_x_trans_sky_has_no_pattern(tmp_path, shot):
    values = np.broadcast_to(fx.sensed(np.array([0.4, 0.55, 0.8])), (600, 600, 3))
    values = values + np.random.default_rng(0).normal(size=values.shape) * np.sqrt(shot * values)
    result = upscale(fx.write_dng(tmp_path / "a.dng", values, fx.X_TRANS)) / 257
    assert result.reshape(100, 12, 100, 12, 3).mean((0, 2)).std((0, 1)).max() < (0.15 if shot else 0.01)


def test_a_raw_that_is_sharp_already_does_not_ring(tmp_path):
    path = fx.write_dng(tmp_path / "a.dng", fx.halved(fx.sensed(TRUTH)), None)
    lanczos = Image.fromarray(fx.as_uint8(fx.libraw(path))).resize((384, 384), Image.LANCZOS)
    assert fx.psnr(upscale(path), TRUTH) > fx.psnr(np.asarray(lanczos), TRUTH) + 0.5


@pytest.mark.parametrize("cell", [fx.CELLS["GBRG"], fx.X_TRANS, None], ids=["bayer", "xtrans", "linear"])
def test_a_tiles_scratch_memory_is_small_enough_for_glibc_to_keep(tmp_path, cell):
    photograph = Photograph(fx.write_dng(tmp_path / "a.dng", SOFT, cell), "fast")
    program = photograph.enlarger(photograph.finish(SRGB, "uint16")).compile()
    assert program.memory_analysis().temp_size_in_bytes < 2**25
