"""What training does for the sake of speed, on an accelerator and on a CPU."""

import functools

import flax.linen as nn
import jax
import numpy as np
import pytest

from rawsr_jax.models import build_model, load_weights
from rawsr_jax.models.base import blank_shot
from rawsr_jax.models.feature_maps import like
from rawsr_jax.runtime.gradients import with_rounded_gradient
from rawsr_jax.runtime.kernels import run_model
from rawsr_jax.training.config import default_config
from rawsr_jax.training.examples import scene_size
from rawsr_jax.training.sources import Scene, Source
from rawsr_jax.training.step import Batch, build_step, initial_state

pytestmark = pytest.mark.usefixtures("quickly_compiled")


def test_half_precision_rounds_the_output_and_keeps_the_gradients_direction(monkeypatch):
    monkeypatch.setattr(jax, "default_backend", lambda: "gpu")
    weights = load_weights("fast")
    shot = blank_shot(32)._replace(mosaic=np.random.default_rng(0).uniform(0.2, 0.4, (1, 32, 32)).astype("f4"))

    def energy(params, halved):
        output = run_model(weights.model, {**weights.variables, "params": params}, shot, half_precision=halved)
        return output.var(), output

    gradient = jax.jit(jax.grad(energy, has_aux=True), static_argnums=1)
    (full_slopes, full), (slopes, output) = (gradient(weights.variables["params"], on) for on in (False, True))
    assert output.dtype == np.float32 and 1e-5 < np.abs(output - full).max() < 0.01
    ours, theirs = (np.concatenate([x.ravel() for x in jax.tree.leaves(tree)]) for tree in (slopes, full_slopes))
    assert np.corrcoef(ours, theirs)[0, 1] > 0.99


@pytest.mark.parametrize("size, padding", [(1, "SAME"), (3, "SAME"), (3, "VALID")])
def test_a_rounded_gradient_is_xlas_to_8_bits_and_the_rest_is_exact(size, padding):
    rng = np.random.default_rng(0)
    x, kernel = rng.normal(size=(2, 7, 9, 3)).astype("f4"), rng.normal(size=(size, size, 3, 5)).astype("f4")

    def xlas(x, kernel):
        return jax.lax.conv_general_dilated(x, kernel, (1, 1), padding, dimension_numbers=("NHWC", "HWIO", "NHWC"))

    exact, rounded = (
        jax.jit(jax.grad(lambda *both, f=f: jax.numpy.sin(f(*both)).sum(), (0, 1)))(x, kernel)
        for f in (xlas, functools.partial(with_rounded_gradient, xlas))
    )
    np.testing.assert_allclose(rounded[0], exact[0], atol=1e-5)
    assert 1e-4 < np.std(rounded[1] - exact[1]) / np.std(exact[1]) < 5e-3


def test_the_cpus_kernels_give_a_network_with_biases_its_own_output_and_gradients():
    model, rng = build_model("rdn", {"width": 8, "blocks": 1, "depth": 1}), np.random.default_rng(0)
    shot = blank_shot(32)._replace(reference=rng.random((1, 32, 32, 3), np.float32))
    shapes = jax.eval_shape(model.init, jax.random.key(0), shot)
    variables = jax.tree.map(lambda s: rng.normal(0, 0.1, s.shape).astype("f4"), shapes)
    plain, ours = (
        jax.jit(jax.value_and_grad(lambda v, apply=apply: (apply(v, shot) ** 2).mean()))(variables)
        for apply in (model.apply, functools.partial(run_model, model, half_precision=True))
    )
    assert float(ours[0]) == pytest.approx(float(plain[0]), rel=1e-5)
    for a, b in zip(jax.tree.leaves(ours[1]), jax.tree.leaves(plain[1]), strict=True):
        assert np.abs(a - b).max() < 0.01 * np.abs(b).max()


def test_a_users_convolution_of_one_image_is_left_to_flax():
    layer, image = nn.Conv(32, (3, 3)), np.random.default_rng(0).random((5, 6, 8), np.float32)
    expected, variables = layer.init_with_output(jax.random.key(0), image)
    np.testing.assert_array_equal(run_model(layer, variables, image, half_precision=True), expected)


@pytest.mark.parametrize("dtype", ["uint8", "uint16"])
def test_crops_come_in_all_eight_turns(dtype):
    pixels = np.arange(48, dtype=dtype).reshape(4, 4, 3)
    source = Source("", "", 1, lambda _: Scene(pixels))
    found = {source.example(np.random.default_rng(seed), 4).pixels.tobytes() for seed in range(60)}
    assert found == {np.rot90(image, n).tobytes() for image in (pixels, pixels[::-1]) for n in range(4)}


@pytest.mark.parametrize("backend, asked", [("gpu", False), ("gpu", True), ("cpu", False), ("cpu", True)])
def test_the_config_decides_on_half_precision_for_an_accelerator_and_the_processor_for_a_cpu(
    monkeypatch, backend, asked
):
    halved = asked == (backend == "gpu")
    monkeypatch.setattr("rawsr_jax.runtime.processor.has_bfloat16", lambda: not asked)
    monkeypatch.setattr(jax, "default_backend", lambda: backend)
    config = default_config("fast", width=8, inner_width=32, inner=1)
    config.update(half_precision=asked, crop=32, batch_size=1, optimizer="adam", conditions="blind")
    model, zeros, side = build_model("fast", config.settings.to_dict()), np.zeros(1, "f4"), scene_size(32, "blind")
    batch = Batch(Scene(np.zeros((1, 1, side, side, 3), "u1")), np.zeros((1, 1), "i4"))
    state = jax.eval_shape(lambda: initial_state(model, config))
    assert ("bf16" in str(jax.make_jaxpr(build_step(model, config))(state, batch, zeros, zeros))) == halved


def test_dual_upscales_a_tile_as_the_whole_and_in_float32_whatever_it_was_trained_in():
    values = np.random.default_rng(0).random((1, 228, 232, 3), np.float32)
    shot = blank_shot()._replace(mosaic=values[..., 0], reference=values)
    full, half = (
        build_model("dual", {"width": 8, "color_width": 4, "dtype": dtype}) for dtype in ("float32", "bfloat16")
    )
    expected, variables = jax.jit(full.init_with_output)(jax.random.key(0), shot)
    trained, upscaled = jax.jit(lambda: [half.apply(variables, shot, method=m) for m in (None, "interior")])()
    assert upscaled.size < expected.size / 10
    inside = expected[:, 2 * full.halo : -2 * full.halo, 2 * full.halo : -2 * full.halo]
    assert np.abs(like(upscaled, inside) - inside).max() < 1e-3 * np.abs(like(trained, inside) - inside).max()
