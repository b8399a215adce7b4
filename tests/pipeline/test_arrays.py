import io

import fixtures as fx
import jax.numpy as jnp
import numpy as np
import pytest

from rawsr_jax import InputError, restore, upscale, upscale_files
from rawsr_jax.models import load_weights

TRUTH = fx.scene(512, 512)[40:232, 100:356]
VALUES = fx.captured(TRUTH)
MOSAIC = fx.mosaicked(VALUES)


def as_srgb(camera_rgb):
    return fx.encoded(camera_rgb @ fx.MATRIX.T)


def test_an_array_gives_what_its_file_gives(tmp_path):
    path = fx.write_dng(tmp_path / "a.dng", VALUES, fx.CELLS["GBRG"])
    stored = fx.read_linear(upscale_files(path, format="dng")[0].destination)[0]
    result = restore(jnp.asarray(fx.mosaicked(VALUES, fx.CELLS["GBRG"])), "GBRG", fx.GAINS)
    assert result.dtype == np.float32 and fx.psnr(result.clip(0) / fx.GAINS, stored) > 60


@pytest.mark.parametrize("height, width", [(22, 22), (23, 127)])
@pytest.mark.parametrize("pattern", ["RGGB", "xtrans", None, [[0, 0, 1, 1], [0, 0, 1, 1], [1, 1, 2, 2], [1, 1, 2, 2]]])
def test_any_size_and_pattern(height, width, pattern):
    cell = {"RGGB": fx.CELLS["RGGB"], "xtrans": fx.X_TRANS}.get(pattern) if isinstance(pattern, str) else pattern
    values = (VALUES if cell is None else fx.mosaicked(VALUES, cell))[:height, :width]
    result = restore(values, pattern or "RGGB", fx.GAINS)
    assert fx.psnr(as_srgb(result), TRUTH[: 2 * height, : 2 * width]) > 28


def test_a_stated_noise_level_and_a_scale_count():
    smooth, sharp = (restore(MOSAIC, "RGGB", fx.GAINS, noise, 1) for noise in ((1e-2, 1e-4), (1e-5, 0)))
    assert sharp.shape == VALUES.shape
    assert fx.psnr(as_srgb(sharp), fx.halved(TRUTH)) > fx.psnr(as_srgb(smooth), fx.halved(TRUTH)) + 2


@pytest.mark.parametrize(
    "change, cause",
    [
        ({"mosaic": MOSAIC[:21]}, "from 22 pixels"),
        ({"mosaic": np.zeros((30, 30, 4))}, r"\(H, W, 3\)"),
        ({"mosaic": (MOSAIC * 4095).astype(np.uint16)}, "subtract black"),
        ({"mosaic": MOSAIC * 4095}, "values of 0..1"),
        ({"mosaic": MOSAIC * np.nan}, "finite"),
        ({"pattern": "RGBG"}, "pattern must be"),
        ({"pattern": [[0, 0], [1, 1]]}, "pattern must be"),
        ({"white_balance": (2, 1)}, "three positive"),
        ({"noise": 0.01}, "shot, read"),
        ({"scale": 5}, "0.25 to 4"),
        ({"mosaic": VALUES, "model": load_weights("fast")}, "without a mosaic"),
    ],
)
def test_a_wrong_argument_is_named(change, cause):
    with pytest.raises(InputError, match=cause):
        restore(**{"mosaic": MOSAIC, **change})


def test_upscale_takes_an_open_file_and_weights_and_gives_linear_floats(tmp_path):
    path = fx.write_dng(tmp_path / "a.dng", VALUES)
    named = upscale(path, model="bayes")
    np.testing.assert_array_equal(upscale(io.BytesIO(path.read_bytes()), model="bayes"), named)
    np.testing.assert_array_equal(upscale(path, model=load_weights("fast")), upscale(path))
    floats = upscale(path, model="bayes", linear=True)
    assert floats.dtype == np.float32 and np.abs(fx.encoded(floats) - named / 65535).max() < 1e-3
    with pytest.raises(InputError, match="binary mode"):
        upscale(io.StringIO("a"))
