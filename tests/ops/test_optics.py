import dataclasses

import jax
import numpy as np
import pytest
from scipy import special

from rawsr_jax import ops

pytestmark = pytest.mark.usefixtures("quickly_compiled")
NOTHING = ops.Lens(*[(0, 0)] * 8)
Y, X = np.mgrid[-16:17, -16:17]


def kernels(lens, count=1):
    condition = ops.Condition((0, 0), (1, 1), (0, 0), (0, 0), lens=lens)
    draw = jax.jit(jax.vmap(lambda key: ops.draw_degradation(key, [condition]).kernel))
    return np.asarray(draw(jax.random.split(jax.random.key(0), count)))


def gaussian(down, across):
    kernel = np.exp(-((Y / down) ** 2 + (X / across) ** 2) / 2)
    return kernel / kernel.sum()


def test_diffraction_alone_is_airys_pattern_for_each_colour():
    kernel = kernels(dataclasses.replace(NOTHING, diffraction=(2.5, 2.5)))[0]
    for color, wavelength in enumerate((600, 535, 465)):
        phase = np.pi * (np.hypot(Y, X) + 1e-9) / (2.5 * wavelength / 535)
        np.testing.assert_allclose(
            kernel[..., color] / kernel[16, 16, color], (2 * special.j1(phase) / phase) ** 2, atol=2e-3
        )


def test_an_anti_aliasing_filter_makes_four_spots():
    kernel = kernels(dataclasses.replace(NOTHING, split=(2, 2), filtered=(1, 1)))[0]
    np.testing.assert_allclose(kernel[15:18:2, 15:18:2], 0.25, atol=1e-4)


def test_drawn_lenses_span_real_ones_and_keep_green_in_place():
    drawn = kernels(ops.Lens(), 200)
    shapes = np.asarray(jax.vmap(ops.blur_shape)(drawn))
    low, high = np.quantile(shapes, [0.02, 0.98], axis=0)
    for core, tail in ((1.03, 0.11), (1.1, 0.2), (1.56, 0.15)):  # fitted to edges from three cameras
        real = ops.blur_shape(np.dstack([(1 - tail) * gaussian(core, core) + tail * gaussian(6, 6)] * 3))
        assert (low[:4] < real[:4]).all() and (real[:4] < high[:4]).all()
    centroids = np.einsum("nyxc,yx->nc", drawn, X)
    assert centroids[:, 1].std() < 0.03 and centroids[:, ::2].std() > 0.2 and high[5:].min() > 0.15
    np.testing.assert_allclose(drawn.sum((1, 2)), 1, atol=1e-5)


def test_blur_shape_of_gaussians():
    shape = ops.blur_shape(np.dstack([gaussian(2, 2), gaussian(1, 1.5), gaussian(1, 1)]))
    width = np.log((1 + 1.5**2) / 2 + 0.25) / 2
    assert shape[0] == pytest.approx(width, abs=1e-3) and shape[1] == pytest.approx(1.25 / 3.75, abs=1e-3)
    np.testing.assert_allclose(shape[2:4], 0, atol=1e-3)
    np.testing.assert_allclose(shape[5:], np.log([4.25, 1.25]) / 2 - width, atol=1e-3)
