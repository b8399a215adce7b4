import json

import fixtures as fx
import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest
import safetensors.numpy

from configs import data_ablation, dual, dual_real, table1
from rawsr_jax import InputError, upscale, upscale_files
from rawsr_jax.models import Weights, build_model, load_weights
from rawsr_jax.models.base import blank_shot
from rawsr_jax.models.paper.layers import TransposedConv
from rawsr_jax.models.weights import FORMAT_VERSION, SHIPPED
from rawsr_jax.runtime.winograd import convolve_3x3, convolve_prepared, prepared
from rawsr_jax.training.optimizers import rate_share

pytestmark = pytest.mark.usefixtures("quickly_compiled")
KEY = jax.random.key(0)


def shapes(model):
    return jax.eval_shape(model.init, KEY, blank_shot())


def count(tree):
    return sum(leaf.size for leaf in jax.tree.leaves(tree))


def random_variables(model):
    rng = np.random.default_rng(0)
    return jax.tree.map(
        lambda s: rng.normal(0, 1.2 / np.prod(s.shape[:-1]) ** 0.5, s.shape).astype("f4") * (s.ndim > 1), shapes(model)
    )


def random_shot(height, width):
    values = np.random.default_rng(0).random((1, height, width, 3), np.float32)
    return blank_shot()._replace(mosaic=values[..., 0], reference=values)


def test_the_dual_network_has_the_papers_parameter_counts():
    params = shapes(build_model("dual", {}))["params"]
    assert (count(params["restoration"]), count(params["colour"]), count(params)) == (1_185_712, 1_931_913, 3_117_625)
    assert count(shapes(build_model("dual", {"offset": True}))) == 3_121_084


def test_dual_config_is_the_papers_recipe():
    config = dual.get_config()
    assert (config.loss, config.optimizer, config.batch_size, config.crop, config.steps) == (
        "l1",
        "adam",
        6,
        256,
        80_000,
    )
    assert not (config.average or config.weight_decay or config.grid_penalty or config.vary_scenes or config.border)
    steps = np.array([0, 1999, 2000, 39_999, 40_000, 79_999])
    expected = [2e-4, 2e-4, 2e-4 * 0.96, 2e-4 * 0.96**19, 1e-5, 1e-5]
    rates = config.learning_rate * rate_share(config.schedule, steps, steps / 80_000)
    np.testing.assert_allclose(rates, expected, rtol=1e-5)
    assert dual_real.get_config().settings.dtype == "bfloat16"
    assert data_ablation.get_config("bicubic").pipeline.to_dict() == {
        "bicubic": True,
        "uniform_noise": False,
        "after_gamma": False,
    }


def layer(inputs, outputs, size=3):
    return (size * size * inputs + 1) * outputs


DENSE_BLOCK, FUSION = layer(128, 16) + sum(layer(16 * n, 16) for n in range(1, 8)), layer(128, 128, 1)
PARAMETERS = {  # as published, or counted from each paper's description
    "srcnn": 20_099,
    "vdsr": 668_227,
    "rdn": 22_123_395,
    "sid": 7_760_748 + layer(3, 3, 4),
    "deepisp": layer(3, 64) + 16 * layer(64, 64) + layer(61, 64) + layer(64, 30, 1) + layer(3, 3, 4),
    "srdensenet": layer(3, 128) + 8 * DENSE_BLOCK + layer(9 * 128, 256, 1) + layer(256, 256, 4) + layer(256, 3),
    "full": 3_117_625,
    "no_color_branch": 1_185_712,
    "no_fusion": 3_117_625 - FUSION,
    "no_raw": 3_117_625 + layer(12, 128) - layer(4, 128),
    "global_color": 1_185_712 + layer(3, 128) + 2 * layer(128, 128) + FUSION + layer(128, 9, 1),
}


@pytest.mark.parametrize("row", table1.ROWS)
def test_each_row_of_table_1_doubles_what_it_is_meant_to_see(row):
    config = table1.get_config(row)
    model = build_model(config.model, config.settings.to_dict())
    unseen = {"reference": None} if row in ("sid", "deepisp", "no_color_branch") else {}
    unseen |= {"mosaic": None} if row in ("srcnn", "vdsr", "srdensenet", "rdn", "no_raw") else {}
    output, variables = jax.eval_shape(model.init_with_output, KEY, blank_shot()._replace(**unseen))
    assert output.shape == (1, 128, 128, 3) and model.needs_reference == ("reference" not in unseen)
    assert count(variables) == PARAMETERS[row]


def test_gradients_reach_the_fusion_layer_through_its_zeros():
    model, shot = build_model("dual", {"width": 8, "dtype": "bfloat16"}), random_shot(16, 16)
    fusion = jax.jit(lambda: model.init(KEY, shot)["params"]["colour"]["fusion"])()
    variables = random_variables(model)

    def total(fusion):
        params = variables["params"]
        return model.apply({"params": {**params, "colour": {**params["colour"], "fusion": fusion}}}, shot).sum()

    assert not fusion["kernel"].any() and jax.jit(jax.grad(total))(fusion)["kernel"].any()


@pytest.mark.parametrize("size", [2, 4])
def test_the_transposed_convolution_is_flaxs(size):
    x, theirs = (
        jax.random.normal(KEY, (2, 5, 6, 3)),
        nn.ConvTranspose(4, (size, size), (2, 2), bias_init=nn.initializers.ones),
    )
    variables = theirs.init(KEY, x)
    np.testing.assert_allclose(
        jax.jit(TransposedConv(4, size).apply)(variables, x), theirs.apply(variables, x), atol=1e-5
    )


@pytest.mark.parametrize("padding, height", [("VALID", 3), ("VALID", 10), ("SAME", 7), ("SAME", 8)])
def test_winograds_convolution_and_its_gradients_are_xlas(padding, height):
    x, kernel = jax.random.normal(KEY, (2, height, 6, 3)), jax.random.normal(jax.random.key(1), (3, 3, 3, 32))

    def with_gradients(apply):
        return apply(x, kernel), *jax.grad(lambda *both: jnp.sin(apply(*both)).sum(), (0, 1))(x, kernel)

    def xlas(x, kernel):
        return jax.lax.conv_general_dilated(x, kernel, (1, 1), padding, dimension_numbers=("NHWC", "HWIO", "NHWC"))

    def winograds(x, kernel):
        return convolve_3x3(x, kernel, int(padding == "SAME"))

    ours, theirs = jax.jit(lambda: (with_gradients(winograds), with_gradients(xlas)))()
    for a, b in zip(ours, theirs, strict=True):
        np.testing.assert_allclose(a, b, atol=1e-3)


@pytest.mark.parametrize("border, height, width", [(0, 3, 3), (0, 10, 8), (1, 7, 9), (1, 8, 12)])
def test_a_wide_layer_is_transformed_both_ways_and_gives_the_direct_sum(border, height, width):
    rng = np.random.default_rng(0)
    x, kernel = rng.normal(0, 0.5, (2, height, width, 32)).astype("f4"), rng.normal(size=(3, 3, 32, 48)).astype("f4")
    padded = np.pad(x.astype(float), ((0, 0), (border, border), (border, border), (0, 0)))
    direct = np.einsum("bhwcij,ijcd->bhwd", np.lib.stride_tricks.sliding_window_view(padded, (3, 3), (1, 2)), kernel)
    assert np.shape(prepared(kernel)) == (6, 6, 32, 48)
    ours = jax.jit(convolve_prepared, static_argnums=2)(x, prepared(kernel), border)
    np.testing.assert_allclose(ours, direct, atol=3e-4)


@pytest.mark.parametrize(
    "name, settings",
    [
        ("dual", {"width": 8}),
        ("sid", {"width": 2}),
        ("sid", {"width": 2, "levels": 3}),
        ("rdn", {"width": 4, "blocks": 1}),
    ],
)
def test_the_halo_covers_the_receptive_field(name, settings):
    """A NaN spreads to every output that depends on it."""
    model, shot = build_model(name, settings), random_shot(32, 576)
    apply, variables = jax.jit(model.apply), random_variables(model)
    for column in range(288, 288 + model.stride, max(model.stride // 4, 1)):
        poisoned = jnp.asarray(shot.reference).at[0, :, column].set(np.nan)
        reached = np.isnan(apply(variables, shot._replace(mosaic=poisoned[..., 0], reference=poisoned))).any((0, 1, 3))
        assert 0 < np.abs(np.flatnonzero(reached) // 2 - column).max() <= model.halo


@pytest.mark.parametrize("name", ["fast", "fast_xtrans", "fast_linear"])
def test_shipped_weights_fit_their_model_and_record_their_training(name):
    weights = load_weights(SHIPPED / f"{name}.safetensors")  # by path, the shapes are checked
    assert weights.ranges and (SHIPPED / f"{name}.safetensors").stat().st_size < 8e6 / 3
    assert weights.training["steps"] > 1000 and "photographs" in weights.training["data"]


def test_an_exported_dual_network_runs_on_a_raw_but_not_to_dng(tmp_path):
    model = build_model("dual", {"width": 8})
    (tmp_path / "dual.safetensors").write_bytes(Weights(model, random_variables(model)).to_bytes())
    raw = fx.write_dng(tmp_path / "a.dng", fx.sensed(fx.scene()), fx.CELLS["GBRG"], preview=fx.styled(fx.scene()))
    result = upscale(raw, model=tmp_path / "dual.safetensors")
    assert result.shape == (384, 512, 3) and result.std() > 0
    with pytest.raises(InputError, match="not linear"):
        upscale_files(raw, format="dng", model=tmp_path / "dual.safetensors")


@pytest.mark.parametrize(
    "header, cause",
    [
        (None, "not a rawsr-jax weights file"),
        ({"format_version": FORMAT_VERSION + 1}, "upgrade"),
        ({"model": "other"}, "unknown model"),
        ({"settings": {"size": 1}}, "wrong settings"),
        ({"model": "vdsr", "settings": {"depth": 10**9}}, "does not hold the arrays"),
        ({"model": "fast", "settings": {"width": "wide", "inner": -1}}, "does not hold the arrays"),
        ({}, "does not hold the arrays"),
    ],
)
def test_a_wrong_weights_file_is_refused(tmp_path, header, cause):
    whole = {"format_version": 1, "model": "srcnn", "settings": {}, "training": {}, **(header or {})}
    safetensors.numpy.save_file(
        {"a": np.zeros(1)}, tmp_path / "w", None if header is None else {"rawsr": json.dumps(whole)}
    )
    with pytest.raises(InputError, match=cause):
        load_weights(tmp_path / "w")
