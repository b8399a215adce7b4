import dataclasses
from pathlib import Path

import fixtures as fx
import jax
import numpy as np
import pytest

from rawsr_jax.models import Shot, Softening, load_weights
from rawsr_jax.models.feature_maps import centre_crop
from rawsr_jax.training.growth import can_grow, grown_variables

pytestmark = pytest.mark.usefixtures("quickly_compiled")
STORED = Path(__file__).parent.parent / "stored" / "weights_1"
MOSAIC = fx.mosaicked(fx.sensed(fx.scene(128, 128))).astype("f4")
SHOT = Shot(
    MOSAIC[None], np.float32([fx.GAINS]), np.float32([[1e-4, 1e-7]]), np.float32([[0.3, 0.1, 0, 0.2, 0.1, 0, 0]])
)


def test_weights_of_format_1_give_the_output_that_they_gave():
    weights, shot = load_weights(STORED / "fast.safetensors"), SHOT._replace(blur=SHOT.blur[:, :3])
    output = jax.jit(weights.model.apply)(weights.variables, shot._replace(mosaic=np.load(STORED / "mosaic.npy")))
    np.testing.assert_allclose(output[0, ::5, ::5], np.load(STORED / "output.npy"), atol=2e-5)


def test_weights_of_format_2_give_the_output_that_they_gave():
    folder = STORED.with_name("weights_2")
    weights = load_weights(folder / "fast.safetensors")
    output = jax.jit(weights.model.apply)(weights.variables, SHOT._replace(mosaic=np.load(STORED / "mosaic.npy")))
    np.testing.assert_allclose(output[0, ::5, ::5], np.load(folder / "output.npy"), atol=2e-5)


def test_full_colour_weights_of_format_5_give_the_output_that_they_gave():
    folder, mosaic = STORED.with_name("weights_5"), np.load(STORED / "mosaic.npy")
    pixels = mosaic[..., None] * np.float32([0.5, 1, 0.7])
    weights = load_weights(folder / "fast.safetensors")
    output = jax.jit(weights.model.apply)(weights.variables, SHOT._replace(mosaic=pixels))
    np.testing.assert_allclose(output[0, ::5, ::5], np.load(folder / "output.npy"), atol=2e-5)


@pytest.mark.parametrize("version, name", [(3, "global_color"), (3, "deepisp"), (3, "vdsr"), (4, "dual"), (4, "sid")])
def test_the_papers_networks_in_earlier_formats_give_the_output_that_they_gave(version, name):
    folder, mosaic = STORED.with_name(f"weights_{version}"), np.load(STORED / "mosaic.npy")
    weights, shot = load_weights(folder / f"{name}.safetensors"), SHOT._replace(mosaic=mosaic)
    output = jax.jit(weights.model.apply)(weights.variables, shot._replace(reference=mosaic[..., None].repeat(3, -1)))
    np.testing.assert_allclose(output[0, ::5, ::5], np.load(folder / f"{name}.npy"), atol=2e-5)


@pytest.mark.parametrize(
    "start, settings",
    [
        (STORED / "fast.safetensors", {"coarse": 1, "late": 1, "blur_terms": 7}),
        (STORED / "fast.safetensors", {"blur_terms": 7, "width": 96, "bypass": True}),
        ("fast", {"late": 2, "width": 64, "inner_width": 128}),
    ],
)
def test_a_grown_network_starts_as_the_one_that_it_grew_from(start, settings):
    small = load_weights(start)
    large = dataclasses.replace(small.model, **settings)
    assert can_grow(small.model, large) and not can_grow(large, small.model)
    assert not can_grow(small.model, dataclasses.replace(large, inner=4))
    assert not can_grow(small.model, dataclasses.replace(large, width=48))

    def results(model, variables):
        return jax.jit(lambda v: (model.apply(v, SHOT), model.apply(v, SHOT, method="probe")[0][:, :3]))(variables)

    grown = results(large, grown_variables(small, large, jax.random.key(0)))
    for ours, theirs in zip(grown, results(small.model, small.variables)):
        np.testing.assert_allclose(ours, theirs, atol=1e-5)


@pytest.mark.parametrize("share", [0, 1])
def test_a_softening_runs_from_one_blur_to_the_other_and_a_tile_is_the_middle_of_the_whole(share):
    weights, soft = load_weights("fast"), SHOT.blur + np.float32([0.4, 0, 0, 0, 0, 0, 0])
    softened = SHOT._replace(softening=Softening(soft, np.full((1, 64, 64), share, "f4")))
    tile = jax.jit(lambda shot: weights.model.apply(weights.variables, shot, method="interior"))(softened)
    whole = jax.jit(weights.model.apply)(weights.variables, SHOT._replace(blur=soft if share else SHOT.blur))
    np.testing.assert_allclose(tile, centre_crop(whole, *tile.shape[1:3]), atol=1e-4)
    assert tile.shape[1] >= 2 * (128 - 2 * weights.model.halo)
