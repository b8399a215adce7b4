"""What training does for an accelerator's sake."""

import jax
import numpy as np
import pytest

from rawsr_jax.models import load_weights
from rawsr_jax.models.base import blank_shot
from rawsr_jax.runtime.kernels import half_precision
from rawsr_jax.training.sources import Scene, Source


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
