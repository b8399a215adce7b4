import itertools
import re

import fixtures as fx
import jax
import jax.numpy as jnp
import numpy as np
import pytest

import rawsr_jax
from rawsr_jax import ops

pytestmark = pytest.mark.usefixtures("quickly_compiled")
CURVES = {"markov": lambda d: 0.98**d, "gaussian": lambda d: np.exp(-(d**2) / 2.646**2) + 0.2}
PRIORS = {"markov": ops.markov_prior(), "gaussian": ops.gaussian_prior()}
CASES = list(itertools.product(CURVES, ["area", "point"], [2, 3, 4]))


def dense(samples, prior, method, ratio, noise):
    """f = Cf Q' (Q Cf Q' + Cn)^-1 g in float64, and the posterior variance."""
    crosses, systems = [], []
    for n in samples.shape:
        q = np.kron(np.eye(n), np.full(ratio, 1 / ratio) if method == "area" else np.eye(ratio)[0])
        covariance = CURVES[prior](np.abs(np.subtract.outer(*[np.arange(n * ratio)] * 2)))
        crosses.append(covariance @ q.T)
        systems.append(q @ covariance @ q.T)
    cross = np.kron(*crosses)
    weights = np.linalg.solve(np.kron(*systems) + noise * np.eye(samples.size), cross.T).T
    shape = np.multiply(samples.shape, ratio)
    return (weights @ samples.ravel()).reshape(shape), (CURVES[prior](0) ** 2 - (weights * cross).sum(1)).reshape(shape)


@pytest.mark.parametrize("prior, method, ratio", CASES)
def test_blocks_equal_the_dense_solve(prior, method, ratio):
    samples, noise = fx.scene(5, 7)[..., 1], 0.01 * (ratio == 3)
    with jax.enable_x64():
        ours = jax.jit(
            lambda g: ops.interpolate_blocks(g, PRIORS[prior], ops.plain_sampling(ratio, method), noise, block=5)
        )
        ours = np.asarray(ours(samples))
    expected = np.hstack([dense(part, prior, method, ratio, noise)[0] for part in (samples[:, :5], samples[:, 5:])])
    np.testing.assert_allclose(ours, expected, atol=1e-8)


@pytest.mark.parametrize("prior, method, ratio", CASES)
def test_window_is_within_the_stated_tolerance_of_the_whole_image(prior, method, ratio):
    samples = fx.scene(21, 45)[..., 1] * 255
    for sigma in (0, 10):
        expected = dense(samples - samples.mean(), prior, method, ratio, sigma**2 / samples.var())[0] + samples.mean()
        ours = rawsr_jax.interpolate(samples, ratio, prior=prior, noise=sigma, sampling=method).image
        assert np.sqrt(np.mean((ours - expected) ** 2)) < 0.15 and np.abs(ours - expected).max() < 0.7


def test_the_gaussian_priors_rows_and_columns_carry_across_tiles_and_channels():
    samples = fx.scene(5, 201)[..., :2] * 255
    ours = rawsr_jax.interpolate(samples, 4, prior="gaussian", noise=0).image
    for plane, result in zip(np.moveaxis(samples, -1, 0), np.moveaxis(ours, -1, 0)):
        expected = dense(plane - plane.mean(), "gaussian", "area", 4, 0)[0] + plane.mean()
        np.testing.assert_allclose(result, expected, atol=0.1)


def test_uncertainty_is_the_posterior_deviation():
    samples = fx.scene(21, 45)[..., 1] * 255
    std = rawsr_jax.interpolate(samples, prior="markov", noise=5, uncertainty=True).std
    expected = np.sqrt(dense(samples, "markov", "area", 2, 25 / samples.var())[1] * samples.var())
    np.testing.assert_allclose(std[8:-8, 8:-8], expected[8:-8, 8:-8], rtol=0.01)


def test_markov_taps_alternate_as_the_closed_form_says():
    impulse = jnp.zeros((1, 21)).at[0, 10].set(1)
    with jax.enable_x64():
        row = np.asarray(ops.interpolate_window(impulse.astype(float), PRIORS["markov"], ops.plain_sampling(2)))[0]
    np.testing.assert_allclose(row[22:28:2], [0.1715, -0.0294, 0.0050], atol=2e-4)


@pytest.mark.parametrize("function", [ops.interpolate_window, ops.interpolate_blocks])
def test_interpolators_jit_vmap_and_differentiate(function):
    truth = jnp.asarray(np.moveaxis(fx.scene(14, 18), -1, 0))
    samples = jax.vmap(ops.downsample)(truth)

    def enlarge(correlation, noise):
        return jax.vmap(lambda g: function(g, ops.markov_prior(correlation), ops.plain_sampling(2), noise))(samples)

    enlarge = jax.jit(enlarge)
    np.testing.assert_allclose(jax.vmap(ops.downsample)(enlarge(0.8, 0.0)), samples, atol=1e-4)
    slope = jax.jit(jax.grad(lambda noise: ops.normalized_mse(enlarge(0.8, noise), truth)))(0.1)
    above, below = (ops.normalized_mse(enlarge(0.8, noise), truth) for noise in (0.105, 0.095))
    assert float(slope) == pytest.approx(float(above - below) / 0.01, rel=0.02)


def test_a_mosaics_filter_equals_the_dense_solve():
    sampling, side = ops.sensor_sampling(((1, 0), (2, 1)), 3), 6
    y, x = np.indices((2 * side + 2,) * 2).reshape(2, -1)
    distance = np.hypot(y[:, None] - y, x[:, None] - x)
    covariance = np.kron(0.95**distance, np.ones((3, 3))) + np.kron(0.15 * 0.99**distance, np.eye(3) - 1 / 3)
    q = np.zeros((side, side, 2 * side + 2, 2 * side + 2, 3))
    for i, j in np.ndindex(side, side):
        q[i, j, 2 * i : 2 * i + 4, 2 * j : 2 * j + 4, sampling.cell[i % 2][j % 2]] = sampling.footprint
    q, mosaic = q.reshape(side**2, -1), np.random.default_rng(0).random((side, side))
    expected = covariance @ q.T @ np.linalg.solve(q @ covariance @ q.T + 0.01 * np.eye(side**2), mosaic.ravel())
    weights = ops.window_filter(ops.color_prior(), sampling, 0.01, step=(2, 2), reach=1).weights
    ours = ops.apply_filter(mosaic[..., None].astype(np.float32), weights, step=(2, 2), ratio=2)
    np.testing.assert_allclose(ours, expected.reshape(2 * side + 2, -1, 3)[5:9, 5:9], atol=1e-3)


def test_no_solve_is_batched_since_two_batches_can_hang_two_cores():
    text = jax.jit(ops.sensor_filters, static_argnums=0).lower(ops.SENSORS["bayer"]).as_text()
    operands = re.findall(r"@lapack_\w+\(.*?: \(tensor<([\dx]+)xf32>", text)
    assert operands and all(shape.count("x") == 1 for shape in operands)


def test_the_solve_has_the_gradient_of_its_values():
    def total(noise):
        return (
            ops.solve(ops.markov_prior(), np.ones((1, 1)), 2 * ops.pixels(1, 3), ops.pixels(1, 2), noise).weights ** 2
        ).sum()

    assert float(jax.jit(jax.grad(total))(0.1)) == pytest.approx(float(total(0.101) - total(0.099)) / 0.002, rel=0.01)
