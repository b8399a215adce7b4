"""`--model dual`, with the weights that ship."""

import fixtures as fx
import numpy as np
import pytest
from scipy import ndimage

from configs import dual_narrow
from rawsr_jax import InputError, restore, upscale, upscale_files
from rawsr_jax.models import build_model, load_weights
from rawsr_jax.models.weights import SHIPPED

TRUTH = fx.scene(384, 384)
SOFT = fx.halved(ndimage.gaussian_filter(fx.sensed(TRUTH), (1.5, 1.5, 0)))


def test_its_config_describes_it_and_it_is_small():
    weights, config = load_weights(SHIPPED / "dual.safetensors"), dual_narrow.get_config()
    assert weights.model == build_model(config.model, config.settings.to_dict())
    first, second = weights.training["started_from"]["config"], weights.training["config"]
    for key in ("conditions", "vary_style", "generated", "crop", "batch_size"):
        assert first[key] == second[key] == config[key]
    assert (first["learning_rate"], second["learning_rate"]) == (config.learning_rate, 1.5e-3)  # as on its card
    assert (SHIPPED / "dual.safetensors").stat().st_size < 15e6


@pytest.mark.parametrize("look", [np.asarray, fx.styled])
def test_it_beats_the_solve_in_the_references_own_look(tmp_path, look):
    path = fx.write_dng(tmp_path / "a.dng", SOFT, preview=look(fx.halved(TRUTH)))
    dual, bayes = (upscale(path, model=model) for model in ("dual", "bayes"))
    assert fx.psnr(dual, look(TRUTH)) > fx.psnr(bayes, look(TRUTH)) + 1
    tints = (dual / 257 - 255 * look(TRUTH)).reshape(4, 96, 4, 96, 3).mean((1, 3))
    assert np.abs(tints).mean() < 3  # levels: its colours are learned, as the model card says


def test_a_clean_sky_keeps_its_colour_and_any_grid_under_half_a_level(tmp_path):
    sky = np.array([0.4, 0.55, 0.8])
    result = upscale(fx.write_dng(tmp_path / "a.dng", np.broadcast_to(fx.sensed(sky), (64, 64, 3))), model="dual") / 257
    assert np.abs(result.mean((0, 1)) - 255 * sky).max() < 3 and result.std((0, 1)).max() < 0.5


def test_it_says_what_it_cannot_do(tmp_path):
    path = fx.write_dng(tmp_path / "a.dng", SOFT[:48, :48], fx.X_TRANS)
    assert "Bayesian solve" in upscale_files(path, model="dual")[0].message
    with pytest.raises(InputError, match="not linear"):
        upscale_files(path, format="dng", model="dual")
    with pytest.raises(InputError, match="linear"):
        restore(fx.mosaicked(SOFT), model="dual")
