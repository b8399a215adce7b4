import jax
import numpy as np
import pytest

from rawsr_jax import ops
from rawsr_jax.models import build_model
from rawsr_jax.training.config import default_config
from rawsr_jax.training.examples import make_example, scene_size
from rawsr_jax.training.sources import Scene
from rawsr_jax.training.step import grid_error, weave_error

pytestmark = pytest.mark.usefixtures("quickly_compiled")


def test_an_example_has_its_greens_made_equal_as_a_photograph_has(monkeypatch):
    flawed = ops.Condition((1, 1), (1, 1), (5e-3, 5e-3), (0, 0), flawed=1)
    monkeypatch.setitem(ops.CONDITIONS, "flawed", (flawed,))
    config, model = default_config(), build_model("fast", {})
    config.update(conditions="flawed", vary_scenes=False)
    scene = Scene(np.full((scene_size(64, "flawed"),) * 2 + (3,), 150, np.uint8))
    keys = jax.random.split(jax.random.key(0), 16)

    def imbalance():
        mosaics = jax.jit(jax.vmap(lambda key: make_example(key, scene, model, config).shot.mosaic))(keys)
        return np.abs(np.median(mosaics[:, ::2, 1::2] / mosaics[:, 1::2, ::2], (1, 2)) - 1).max()

    mended = imbalance()
    monkeypatch.setattr(ops, "green_imbalance", lambda mosaic, noise: 0)
    assert mended < 0.003 and imbalance() > 0.015


def test_a_grid_costs_more_in_a_plain_crop_than_in_a_busy_one():
    grid = 1e-3 * np.tile([1, -1], (3, 16, 16, 8))
    texture = np.repeat([-1, 1], 8)[:, None, None] * np.random.default_rng(0).choice([-1, 1], (3, 1, 16, 16))
    plain, busy, none = grid_error(np.stack([grid + 0.002 * texture, grid + 0.06 * texture, 0.002 * texture]), 2)
    assert plain == pytest.approx(4.7e-3, rel=0.02) and busy == pytest.approx(3.2e-4, rel=0.02)
    assert none < plain / 20


def test_a_weave_costs_as_much_beside_an_edge_as_alone_and_a_smooth_error_nothing():
    y, x = np.indices((64, 64))
    weave, ramp, edge = 1e-2 * (-1.0) ** (y + x), 1e-3 * x, 0.3 * (-1.0) ** x * (y < 16)
    images = np.stack([weave, ramp, edge, edge + weave * (y >= 24)])[..., None].repeat(3, -1)
    alone, smooth, rough, both = weave_error(np.stack(ops.rgb_to_planes(images), 1)).tolist()
    assert alone == pytest.approx(1.5e-2, rel=0.01) and smooth < alone / 25
    assert both - rough == pytest.approx(alone * 10 / 16, rel=0.05)  # it covers 10 of the 16 rows of blocks
