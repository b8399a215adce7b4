import fixtures as fx
import numpy as np
import pytest
from scipy import ndimage

from rawsr_jax import upscale
from rawsr_jax.app.photograph import Photograph
from rawsr_jax.io.profiles import SRGB
from rawsr_jax.pipeline.enlarger import Enlarger

CLEAN = fx.halved(ndimage.gaussian_filter(fx.sensed(fx.scene(768, 1152, "coffee")), (1, 1, 0)))


def fringed(values, red, blue):
    """Each colour is magnified by (linear, cubic) raw pixels in the corners."""
    places, values = np.indices(values.shape[:2]), values.copy()
    offset = (places + 0.5 - np.reshape(values.shape[:2], (2, 1, 1)) / 2) / (np.hypot(*values.shape[:2]) / 2)
    for color, (linear, cubic) in ((0, red), (2, blue)):
        shift = offset * (linear + cubic * (offset**2).sum(0))
        values[..., color] = ndimage.map_coordinates(values[..., color], places - shift, order=5, mode="reflect")
    return values


@pytest.mark.parametrize("cell", [fx.CELLS["RGGB"], fx.CELLS["GBRG"], fx.X_TRANS, None])
def test_fringes_are_measured_and_removed(tmp_path, cell):
    clean = fx.write_dng(tmp_path / "clean.dng", CLEAN, cell)
    photograph = Photograph(fx.write_dng(tmp_path / "a.dng", fringed(CLEAN, (2.5, 0), (-1.5, 1)), cell), "bayes")
    own = Photograph(clean, "bayes").measured.fringes  # the photograph's own lens had some
    radii = np.array([0.3, 0.6, 0.9])
    found = (photograph.measured.fringes - own)[:, 2:] @ [radii, radii**3]
    np.testing.assert_allclose(found, [2.5 * radii, radii**3 - 1.5 * radii], atol=0.15)

    right, finish = upscale(clean, model="bayes")[16:-16, 16:-16], photograph.finish(SRGB, "uint16")
    left_in = photograph.measured._replace(fringes=0 * own)
    removed, kept = (
        fx.psnr(Enlarger(photograph.raw.frame, measured, finish).pixels()[16:-16, 16:-16], right)
        for measured in (photograph.measured, left_in)
    )
    assert removed > kept + 5


@pytest.mark.parametrize("scene", ["noise", "patches"])
def test_no_fringe_is_found_where_there_is_none(tmp_path, scene):
    rng = np.random.default_rng(0)
    colors = ndimage.rotate(rng.uniform(0.05, 0.5, (20, 20, 3)).repeat(41, 0).repeat(41, 1), 10, reshape=False, order=1)
    values = (
        fx.halved(ndimage.gaussian_filter(colors, (1, 1, 0))) if scene == "patches" else np.full((400, 400, 3), 0.1)
    )
    path = fx.write_dng(tmp_path / "a.dng", values + rng.normal(0, 0.004, values.shape))
    assert not Photograph(path, "bayes").measured.fringes.any()


def test_tiles_equal_the_whole_image_and_blown_areas_stay_full(tmp_path):
    values = fringed(CLEAN, (3, 0), (-3, 0))
    values[20:70, 20:70] = 1
    photograph = Photograph(fx.write_dng(tmp_path / "a.dng", values), "bayes")
    finish = photograph.linear_finish()
    small, usual = (Enlarger(photograph.raw.frame, photograph.measured, finish, tile=n).pixels() for n in (100, None))
    assert np.abs(photograph.measured.fringes).max() > 2
    assert np.abs(small.astype(int) - usual).max() <= 2 and (usual[60:120, 60:120] == 65535).all()
