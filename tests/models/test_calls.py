"""The Flax modules, called as a researcher's own code would."""

import fixtures as fx
import jax
import numpy as np
import pytest

from rawsr_jax import InputError
from rawsr_jax.models import Shot, load_weights

TRUTH = fx.scene(512, 512)[:254, 100:352]
VALUES = fx.captured(TRUTH).astype("f4")
SHOT = Shot(fx.mosaicked(VALUES)[None], np.float32([fx.GAINS]), np.float32([[1e-5, 1e-8]]))


@pytest.mark.parametrize("name, pixel", [("fast", ()), ("fast_xtrans", ()), ("fast_linear", (3,)), ("bayes", ())])
@pytest.mark.parametrize("height, width", [(126, 127), (7, 9)])
def test_the_output_is_twice_any_size(name, pixel, height, width):
    weights, shot = load_weights(name), SHOT._replace(mosaic=np.zeros((1, height, width, *pixel), "f4"))
    assert jax.eval_shape(weights.model.apply, weights.variables, shot).shape == (1, 2 * height, 2 * width, 3)


def test_it_pads_and_judges_blur_by_itself_under_jit_and_vmap():
    weights, shots = load_weights("fast"), jax.tree.map(lambda x: np.stack([x, x]), SHOT)
    results = jax.jit(jax.vmap(weights.model.apply, (None, 0)))(weights.variables, shots)
    assert fx.psnr(fx.encoded(np.asarray(results[1, 0]) @ fx.MATRIX.T), TRUTH) > 31


@pytest.mark.parametrize(
    "name, change, cause",
    [
        ("fast", {"mosaic": VALUES[None]}, r"Bayer sensor: Shot.mosaic must be \(B, H, W\)"),
        ("fast", {"mosaic": SHOT.mosaic[0]}, r"\(B, H, W\)"),
        ("fast", {"mosaic": SHOT.mosaic.astype("u2")}, "floats"),
        ("fast", {"gains": SHOT.gains[0]}, "Shot.gains"),
        ("fast", {"noise": None}, "Shot.noise"),
        ("fast", {"blur": np.zeros((1, 2))}, "Shot.blur"),
        ("fast_linear", {}, r"\(B, H, W, 3\)"),
        ("bayes", {"mosaic": VALUES[None]}, "Bayer sensor"),
    ],
)
def test_what_it_cannot_take_is_refused_by_name(name, change, cause):
    weights = load_weights(name)
    with pytest.raises(InputError, match=cause):
        jax.eval_shape(weights.model.apply, weights.variables, SHOT._replace(**change))
