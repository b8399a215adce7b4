import fixtures as fx
import numpy as np
import pytest
import skimage.data
from PIL import Image

from rawsr_jax import InputError, interpolate

TRUTH = skimage.data.astronaut()


def mse(image):
    return np.mean((image - TRUTH.astype(float)) ** 2)


@pytest.mark.parametrize("sigma", [0, 10])
def test_auto_finds_the_noise_and_beats_cubic(sigma):
    small = fx.as_uint8((fx.halved(TRUTH) + np.random.default_rng(0).normal(0, sigma, (256, 256, 3))) / 255)
    result = interpolate(small)
    assert result.noise == pytest.approx(sigma, abs=1.5)
    assert "power law" in result.prior
    assert mse(result.image) < (0.7 if sigma else 0.85) * mse(
        np.asarray(Image.fromarray(small).resize((512, 512), Image.BICUBIC))
    )


def test_under_noise_calm_places_are_smoothed_and_busy_ones_kept():
    rng = np.random.default_rng(0)
    truth = np.hstack([np.linspace(60, 200, 128)[None].repeat(64, 0), rng.uniform(90, 170, (64, 128))])
    error = interpolate(truth + rng.normal(0, 8, truth.shape), 1, noise=8).image - truth
    assert error[:, :120].std() < 3.5 and error[:, 136:].std() < 8.5


@pytest.mark.parametrize("options", [{}, {"prior": "markov"}, {"prior": "gaussian", "block": 8}])
def test_without_noise_area_sampling_gives_back_the_input_across_tiles(options):
    small = fx.scene(37, 401)
    np.testing.assert_allclose(fx.halved(interpolate(small, noise=0, **options).image), small, atol=1e-4)


@pytest.mark.parametrize("shape, scale", [((1, 1), 2), ((1, 5, 3), 2), ((3, 2, 3), 5)])
def test_tiny_flat_images_stay_flat(shape, scale):
    result = interpolate(np.full(shape, 40_000, np.uint16), scale).image
    assert result.shape == (shape[0] * scale, shape[1] * scale, *shape[2:]) and result.dtype == np.uint16
    assert (result == 40_000).all()


def test_uncertainty_follows_the_errors():
    result = interpolate(fx.as_uint8(fx.halved(TRUTH) / 255), uncertainty=True)
    errors = result.image - TRUTH.astype(float)
    assert np.mean(np.abs(errors) < 2 * result.std) > 0.9
    assert errors[result.std > np.median(result.std)].std() > 3 * errors[result.std <= np.median(result.std)].std()
    assert 0.5 < np.sqrt(np.mean(result.std**2)) / errors.std() < 2


@pytest.mark.parametrize(
    "image, options",
    [
        (np.zeros((0, 3)), {}),
        (np.full((2, 2), np.nan), {}),
        (np.zeros((2, 2), int), {}),
        (np.zeros((2, 2)), {"scale": 1.5}),
        (np.zeros((2, 2)), {"noise": -1}),
        (np.zeros((2, 2)), {"prior": "cubic"}),
        (np.zeros((2, 2)), {"block": 8}),
        (np.broadcast_to(np.uint8(0), (9000, 9000)), {"scale": 16}),
    ],
)
def test_bad_arguments_are_refused(image, options):
    with pytest.raises(InputError):
        interpolate(image, **options)
