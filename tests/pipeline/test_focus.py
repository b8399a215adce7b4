import fixtures as fx
import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageFont
from scipy import ndimage

from rawsr_jax import upscale
from rawsr_jax.app.photograph import Photograph
from rawsr_jax.io.profiles import SRGB
from rawsr_jax.io.raws import read_raw
from rawsr_jax.measure.blur import follow_blur
from rawsr_jax.measure.patches import SIDE, crisp_patches, even_patches
from rawsr_jax.models import load_weights
from rawsr_jax.pipeline.enlarger import Enlarger

PLACES = (np.indices((11, 11)).reshape(2, -1).T / 5 - 1) * [0.55, 0.8]
RADII = (PLACES**2).sum(1)


def followed(widths, precisions=100.0):
    scatter = np.random.default_rng(0).normal(0, 0.03, len(PLACES))
    return follow_blur(widths + scatter, precisions * np.ones(len(PLACES)), PLACES, PLACES, 0.04, 1)[0]


@pytest.mark.parametrize("lens", [0.2 + 0.4 * RADII, 0.4 + 0.12 * PLACES[:, 1]], ids=["soft corners", "tilted"])
def test_a_lenss_blur_is_followed(lens):
    np.testing.assert_allclose(followed(lens), lens, atol=0.08)


def test_one_sharp_patch_sets_the_blur_of_a_frame_that_is_out_of_focus():
    assert followed(np.where(np.arange(121) == 50, 0.1, 0.9)).max() < 0.2


def test_an_unsure_patch_does_not():
    odd = np.arange(121) == 50
    assert followed(np.where(odd, 0.1, 0.6), np.where(odd, 5, 100)).min() > 0.45


def test_a_small_subject_in_a_large_frame_is_among_the_patches(tmp_path):
    values = np.tile(fx.sensed(fx.scene(400, 400, soft=4.0)), (6, 8, 1))
    values[1111:1171, 1717:1777] = fx.sensed(fx.scene(60, 60))
    frame = read_raw(fx.write_dng(tmp_path / "a.dng", values)).frame
    corners = crisp_patches(frame, even_patches(frame)).corners
    assert np.abs(corners + SIDE / 2 - (1141, 1747)).max(1).min() <= 30


def through(scene, sigmas, share):
    sharp, soft = (ndimage.gaussian_filter(fx.sensed(scene), (sigma, sigma, 0)) for sigma in sigmas)
    values = fx.halved(sharp + share[..., None] * (soft - sharp))
    return values + np.random.default_rng(0).normal(size=values.shape) * np.sqrt(3e-5 * values)


SCENE = np.tile(fx.scene(384, 384), (3, 4, 1))
Y, X = np.indices(SCENE.shape[:2]) - np.reshape(SCENE.shape[:2], (2, 1, 1)) / 2


def test_a_sharp_subject_is_as_good_before_a_soft_background_which_stays_soft(tmp_path):
    outside = np.clip(np.hypot(Y, X - 192) / 10 - 15, 0, 1)
    alone, before_blur = (
        upscale(fx.write_dng(tmp_path / "a.dng", through(SCENE, (0.6, soft), outside)), crop=(280, 240, 248, 96))
        for soft in (0.6, 3)
    )
    truth, subject, background = SCENE[480:672, 560:1056], np.s_[:, 304:], np.s_[:, :200]
    assert fx.psnr(before_blur[subject], truth[subject]) > fx.psnr(alone[subject], truth[subject]) - 0.7
    defocused = fx.encoded(ndimage.gaussian_filter(fx.linear(SCENE), (3, 3, 0)))[480:672, 560:1056]
    assert fx.psnr(before_blur[background], defocused[background]) > 38


def test_soft_corners_get_more_help_and_tiles_still_equal_the_whole_image(tmp_path, in_float32):
    values = through(SCENE, (0.8, 1.7), (Y**2 + X**2) / (Y**2 + X**2).max())
    photograph = Photograph(fx.write_dng(tmp_path / "a.dng", values), load_weights("fast"))
    frame, measured, finish = photograph.raw.frame, photograph.measured, photograph.finish(SRGB, "uint16")
    as_centre = measured._replace(
        blur=measured.blur._replace(shares=0 * measured.blur.shares + measured.blur.shares[8, 8])
    )
    followed, uniform, tiled = (
        Enlarger(frame, facts, finish, tile=tile).pixels(photograph.region(None)._replace(width=128, height=128))
        for facts, tile in ((measured, None), (as_centre, None), (measured, 100))
    )
    assert fx.psnr(followed, SCENE[:256, :256]) > fx.psnr(uniform, SCENE[:256, :256]) + 0.2
    assert np.abs(followed.astype(int) - tiled).max() <= 2


def test_small_white_things_in_a_dark_frame_stay_white(tmp_path):
    sign = Image.new("L", (2400, 1600), 10)
    ImageDraw.Draw(sign).text((110, 110), "OPEN 24", 225, ImageFont.load_default(44), stroke_width=1)
    scene = np.asarray(sign.convert("RGB")) / 255
    result = upscale(fx.write_dng(tmp_path / "a.dng", fx.captured(scene)), crop=(50, 50, 110, 40)) / 257
    assert np.ptp(result[scene[100:180, 100:320, 0] > 0.6].mean(0)) < 6
