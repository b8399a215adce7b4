"""What training does for an accelerator's sake."""

import jax
import numpy as np
import pytest

from rawsr_jax.models import build_model, load_weights
from rawsr_jax.models.base import blank_shot
from rawsr_jax.runtime.kernels import half_precision
from rawsr_jax.training.config import default_config
from rawsr_jax.training.examples import scene_size
from rawsr_jax.training.sources import Scene, Source
from rawsr_jax.training.step import Batch, build_step, initial_state


def test_half_precision_rounds_the_output_and_keeps_the_gradients_direction():
    weights = load_weights("fast")
    shot = blank_shot(32)._replace(mosaic=np.random.default_rng(0).uniform(0.2, 0.4, (1, 32, 32)).astype("f4"))

    def energy(params):
        output = weights.model.apply({**weights.variables, "params": params}, shot)
        return output.var(), output

    full_slopes, full = jax.jit(jax.grad(energy, has_aux=True))(weights.variables["params"])
    with half_precision():
        slopes, output = jax.jit(jax.grad(energy, has_aux=True))(weights.variables["params"])
    assert output.dtype == np.float32 and 1e-5 < np.abs(output - full).max() < 0.01
    ours, theirs = (np.concatenate([x.ravel() for x in jax.tree.leaves(tree)]) for tree in (slopes, full_slopes))
    assert np.corrcoef(ours, theirs)[0, 1] > 0.99


@pytest.mark.parametrize("dtype", ["uint8", "uint16"])
def test_crops_come_in_all_eight_turns(dtype):
    pixels = np.arange(48, dtype=dtype).reshape(4, 4, 3)
    source = Source("", "", 1, lambda _: Scene(pixels))
    found = {source.example(np.random.default_rng(seed), 4).pixels.tobytes() for seed in range(60)}
    assert found == {np.rot90(image, n).tobytes() for image in (pixels, pixels[::-1]) for n in range(4)}


@pytest.mark.parametrize("backend, halved", [("gpu", True), ("cpu", False)])
def test_the_step_multiplies_in_half_precision_on_an_accelerator_only(monkeypatch, backend, halved):
    monkeypatch.setattr(jax, "default_backend", lambda: backend)
    config = default_config("fast", width=8, inner_width=32, inner=1)
    config.update(half_precision=True, crop=32, batch_size=1, optimizer="adam", conditions="blind")
    model, zeros, side = build_model("fast", config.settings.to_dict()), np.zeros(1, "f4"), scene_size(32, "blind")
    batch = Batch(Scene(np.zeros((1, 1, side, side, 3), "u1")), np.zeros((1, 1), "i4"))
    state = jax.eval_shape(lambda: initial_state(model, config))
    assert ("bf16" in str(jax.make_jaxpr(build_step(model, config))(state, batch, zeros, zeros))) == halved


def test_dual_upscales_in_float32_whatever_it_was_trained_in():
    values = np.random.default_rng(0).random((1, 32, 32, 3), np.float32)
    shot = blank_shot()._replace(mosaic=values[..., 0], reference=values)
    full, half = (build_model("dual", {"width": 8, "dtype": dtype}) for dtype in ("float32", "bfloat16"))
    expected, variables = jax.jit(full.init_with_output)(jax.random.key(0), shot)
    trained, upscaled = jax.jit(lambda: [half.apply(variables, shot, method=m) for m in (None, "interior")])()
    assert np.abs(upscaled - expected).max() < 0.01 * np.abs(trained - expected).max()
