import io

import fixtures as fx
import jax
import jax.numpy as jnp
import numpy as np
import pytest
import rawpy
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from scipy import ndimage, signal
from skimage import metrics

from rawsr_jax import ops

pytestmark = pytest.mark.usefixtures("quickly_compiled")
KEY = jax.random.key(0)
CAMERA = ops.Camera(fx.MATRIX, fx.GAINS)
RNG = np.random.default_rng(0)


@pytest.mark.parametrize("order", ops.BAYER_ORDERS)
def test_mosaic_and_packing(order):
    rgb = RNG.random((6, 8, 3), np.float32)
    mosaic = ops.rgb_to_mosaic(rgb, order)
    np.testing.assert_array_equal(mosaic, fx.mosaicked(rgb, fx.CELLS[order]))
    np.testing.assert_array_equal(ops.unpack(ops.pack(mosaic, order), order), mosaic)
    colors = ops.rgb_to_mosaic(jnp.broadcast_to(jnp.arange(3), (2, 2, 3)), order)
    assert ops.pack(colors, order).ravel().tolist() == [0, 1, 1, 2]


@pytest.mark.parametrize("order", ops.BAYER_ORDERS)
def test_binning_centres_every_color(order):
    y, x = np.mgrid[:24, :24]
    ramp = np.dstack([0.01 * y + 0.02 * x + c for c in range(3)])
    binned = jax.jit(ops.bin_mosaic, static_argnums=1)(fx.mosaicked(ramp, fx.CELLS[order]), order)
    np.testing.assert_allclose(binned[2:-2, 2:-2], fx.halved(ramp)[2:-2, 2:-2], atol=1e-5)


@given(st.floats(1, 5))
def test_disk_has_a_disks_area_and_spread(radius):
    kernel = np.asarray(ops.disk_kernel(radius))
    assert kernel.sum() == pytest.approx(1, abs=1e-5)
    assert kernel[5, 5] == pytest.approx(1 / (np.pi * radius**2), rel=0.02)
    assert kernel.sum(0) @ np.arange(-5, 6) ** 2 == pytest.approx(radius**2 / 4 + 1 / 12, abs=0.07)


@given(st.integers(0, 1000), st.integers(1, 11))
def test_motion_is_centred_and_within_its_extent(seed, extent):
    kernel = np.asarray(jax.jit(ops.motion_kernel)(jax.random.key(seed), extent))
    np.testing.assert_allclose(ndimage.center_of_mass(kernel), 5, atol=1e-3)
    assert kernel.sum() == pytest.approx(1, abs=1e-5)
    assert np.abs(np.argwhere(kernel > 1e-5) - 5).max() <= extent // 2


@pytest.mark.parametrize("mode", ["same", "valid", "full"])
def test_convolution_matches_scipy(mode):
    image, kernel = RNG.random((13, 16, 1)), RNG.random((5, 3))
    expected = signal.convolve2d(image[..., 0], kernel, mode, "symm" if mode == "same" else "fill")
    np.testing.assert_allclose(ops.convolve(image, kernel, mode=mode)[..., 0], expected, atol=1e-5)


def test_bicubic_downsampling_matches_pillow():
    image = RNG.random((16, 20), np.float32)
    expected = np.asarray(Image.fromarray(image).resize((10, 8), Image.BICUBIC))
    np.testing.assert_allclose(ops.downsample(image, method="bicubic"), expected, atol=1e-5)


def test_capture_is_equation_1():
    scene = fx.sensed(fx.scene(48, 64))
    drawn = ops.draw_degradation(KEY, ops.CONDITIONS["blind"])._replace(noise=jnp.zeros(2))
    blurred = ndimage.convolve(scene, np.asarray(drawn.kernel)[..., 1:2], mode="reflect")
    expected = fx.mosaicked(fx.halved(blurred), fx.CELLS["GBRG"])
    np.testing.assert_allclose(
        ops.capture(KEY, scene, drawn, sampling=ops.sensor_sampling(((1, 2), (0, 1)), 3)), expected, atol=1e-5
    )
    inner = fx.mosaicked(fx.halved(blurred[10:-10, 10:-10]))
    np.testing.assert_allclose(ops.capture(KEY, scene, drawn, mode="valid"), inner, atol=1e-5)


def test_drawing_vmaps_and_covers_the_papers_ranges():
    def draw(name):
        return jax.jit(jax.vmap(lambda k: ops.draw_degradation(k, ops.CONDITIONS[name])))(jax.random.split(KEY, 200))

    blind, fixed = draw("blind"), draw("non_blind")
    np.testing.assert_allclose(np.sqrt(blind.noise).max(0), [1e-2, 1e-3], rtol=0.03)
    np.testing.assert_allclose(blind.kernel.sum((1, 2)), 1, atol=1e-4)
    np.testing.assert_allclose(fixed.kernel[..., 0], np.pad(ops.disk_kernel(5.0), 5)[None].repeat(200, 0), atol=1e-6)
    assert np.ptp(blind.kernel.max((1, 2, 3))) > 0.1


@pytest.mark.parametrize(
    "name, taps, values",
    [
        ("blind", [0.04260903, 0.06823063, 0.0613234], [0.5009118, 0.53864753, 0.5325055]),
        ("non_blind", [0.01273411] * 3, [0.49820104, 0.5063306, 0.47573182]),
    ],
)
def test_the_papers_conditions_give_the_captures_that_built_data_sets_hold(name, taps, values):
    drawn = jax.jit(lambda key: ops.draw_degradation(key, ops.CONDITIONS[name]))(jax.random.key(3))
    scene = np.random.default_rng(0).random((48, 48, 3), np.float32)
    mosaic = ops.capture(jax.random.key(4), scene, drawn, mode="valid")
    np.testing.assert_allclose(drawn.kernel[10, 8:11, 1], taps, atol=1e-6)
    np.testing.assert_allclose(mosaic[3, :3], values, atol=1e-6)
    assert mosaic.shape == (14, 14) and drawn.flaws is None


def test_a_flawed_sensor_has_unequal_greens_banding_and_bad_pixels():
    drawn = ops.Degradation(jnp.ones((1, 1, 3)), jnp.array([0, 1e-4]), jnp.array([0.02, 0.5, 4e-3]))
    mosaic = np.asarray(jax.jit(ops.capture)(KEY, jnp.full((800, 800, 3), 0.4), drawn))
    assert np.median(mosaic[1::2, ::2] - mosaic[1::2, 1::2]) == pytest.approx(0.008, abs=5e-4)
    assert np.median(mosaic[::2], 1).std() == pytest.approx(0.005, rel=0.15)
    assert np.mean(mosaic == 0) == pytest.approx(2e-3, rel=0.2) and 5e-4 < np.mean(mosaic == 1) < 2e-3


def test_each_shortcut_of_section_4_4_changes_its_own_step():
    drawn = ops.Degradation(jnp.zeros((21, 21, 3)).at[10, 10].set(1), jnp.array([1e-3, 0]))
    dark, quiet = jnp.full((128, 128, 3), 0.01), drawn._replace(noise=jnp.zeros(2))
    assert ops.capture(KEY, dark, drawn).var() == pytest.approx(1e-5, rel=0.1)
    assert ops.capture(KEY, dark, drawn, pipeline=ops.Pipeline(uniform_noise=True)).var() == pytest.approx(
        1.8e-4, rel=0.1
    )
    stripes = jnp.zeros((128, 128, 3)).at[::2].set(1)
    assert ops.capture(KEY, stripes, quiet, pipeline=ops.Pipeline(after_gamma=True)).mean() == pytest.approx(
        0.214, abs=1e-3
    )
    scene = jnp.asarray(fx.scene(128, 128))
    expected = ops.rgb_to_mosaic(ops.downsample(scene, method="bicubic"))
    np.testing.assert_allclose(ops.capture(KEY, scene, quiet, pipeline=ops.Pipeline(bicubic=True)), expected, atol=1e-5)


@pytest.mark.parametrize("level", [-0.01, 0.02, 0.5])
def test_noise_variance_follows_the_signal(level):
    noisy = ops.add_noise(KEY, jnp.full(100_000, level), jnp.array([1e-3, 1e-5]))
    assert noisy.var() == pytest.approx(1e-3 * max(level, 0) + 1e-5, rel=0.02)


@pytest.mark.parametrize("noise", [(1e-4, 1e-7), (3e-3, 3e-5)])
def test_noise_is_estimated_from_a_photograph(noise):
    plane = ops.add_noise(KEY, fx.sensed(fx.scene(1024, 1024))[..., 1], jnp.array(noise))
    found = jax.jit(ops.estimate_noise)(plane.reshape(128, 8, 128, 8).swapaxes(1, 2).reshape(-1, 8, 8))
    levels = jnp.array([0.02, 0.3])
    np.testing.assert_allclose(
        ops.noise_variance(levels, found), ops.noise_variance(levels, jnp.array(noise)), rtol=0.3
    )


def test_rendering_matches_libraw_and_inverts(tmp_path):
    values = fx.sensed(fx.scene()) * 1.5  # some of it clips
    theirs = fx.libraw(fx.write_dng(tmp_path / "a.dng", values, None))
    assert fx.psnr(ops.camera_to_srgb(np.minimum(values, 1), CAMERA), theirs) > 60
    np.testing.assert_allclose(ops.srgb_to_camera(fx.scene(), CAMERA), fx.sensed(fx.scene()), atol=1e-5)


@pytest.mark.parametrize("function", [ops.linear_to_srgb, ops.srgb_to_linear, ops.linear_to_root, ops.root_to_linear])
def test_curves_rise_with_finite_gradients_outside_the_unit_range(function):
    slopes = jax.vmap(jax.grad(function))(jnp.array([-1, 0, 1e-6, 0.5, 1, 3]))
    assert np.isfinite(slopes).all() and (slopes > 0).all()


@pytest.mark.parametrize("compiled", [False, True])
def test_encoding_follows_the_srgb_curve_to_a_tenth_of_a_16_bit_level_and_keeps_its_ends(compiled):
    srgb = np.arange(2**16) / (2**16 - 1)
    linear_rgb = np.where(srgb <= 0.04045, srgb / 12.92, ((srgb + 0.055) / 1.055) ** 2.4).astype("f4")
    encode = jax.jit(ops.encode, static_argnums=1) if compiled else ops.encode
    np.testing.assert_allclose(encode(linear_rgb, None), srgb, rtol=0, atol=1e-6)
    np.testing.assert_array_equal(encode(np.array([-1, 0, 1, 2], "f4"), None), [0, 0, 1, 1])


def test_drawn_cameras_keep_white():
    cameras = jax.vmap(ops.draw_camera)(jax.random.split(KEY, 50))
    np.testing.assert_allclose(cameras.matrix.sum(-1), 1, atol=1e-5)
    assert cameras.gains.min() == 1 and np.ptp(cameras.gains[:, 0]) > 1


@pytest.mark.parametrize("order", ops.BAYER_ORDERS)
def test_ahd_matches_libraw(tmp_path, order):
    values, cell = fx.sensed(fx.scene(96, 128)), fx.CELLS[order]
    path = fx.write_dng(tmp_path / "a.dng", values, cell, black=0, white=65535)
    ours = jax.jit(lambda m: ops.develop(m, CAMERA, order=order, quality=None))(fx.mosaicked(values, cell))
    theirs, other = (fx.libraw(path, demosaic_algorithm=rawpy.DemosaicAlgorithm[name]) for name in ("AHD", "PPG"))
    inner = np.s_[6:-6, 6:-6]
    assert np.mean(np.abs(ours - theirs)[inner] < 2e-3) > 0.98
    assert np.mean(np.abs(ours - other)[inner] < 2e-3) < 0.7


@pytest.mark.parametrize(
    "quality, name, subsampling", [(95, "4:2:2", (1, 2)), (60, "4:2:0", (2, 2)), (30, "4:4:4", (1, 1))]
)
def test_jpeg_matches_pillow(quality, name, subsampling):
    image, file = fx.as_uint8(fx.scene(90, 125)), io.BytesIO()
    Image.fromarray(image).save(file, "JPEG", quality=quality, subsampling=name)
    theirs = np.asarray(Image.open(file))
    ours = jax.jit(lambda x: ops.jpeg_round_trip(x, quality, subsampling=subsampling))(image / 255)
    assert fx.psnr(ours, theirs) > fx.psnr(image, theirs) + 8


def test_metrics_match_scikit_image():
    truth = fx.scene(40, 50)
    image = truth + RNG.normal(0, 0.05, truth.shape)
    options = {"gaussian_weights": True, "use_sample_covariance": False, "data_range": 1, "channel_axis": -1}
    assert jax.jit(ops.ssim)(image, truth) == pytest.approx(
        metrics.structural_similarity(image, truth, **options), abs=1e-4
    )
    assert ops.psnr(image, truth) == pytest.approx(
        metrics.peak_signal_noise_ratio(truth, image, data_range=1), abs=1e-3
    )
    assert ops.normalized_mse(image, truth) == pytest.approx(metrics.normalized_root_mse(truth, image) ** 2, rel=1e-4)
