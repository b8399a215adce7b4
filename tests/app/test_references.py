import cv2
import fixtures as fx
import numpy as np
import pytest
import tifffile
from PIL import Image, ImageCms
from scipy import ndimage

from rawsr_jax import InputError, upscale, upscale_files
from rawsr_jax.io.profiles import COLOR_SPACES
from rawsr_jax.look.registration import Alignment, realign

TRUTH = fx.scene(960, 1280)[100:580, 200:840]
STYLED = fx.styled(TRUTH)
SHOWN = fx.halved(STYLED)
Y, X = np.mgrid[-1:1:480j, -1:1:640j]
# Linear sRGB to each space, as published with it.
FROM_SRGB = {
    "adobe": [[0.71513, 0.28487, 0], [0, 1, 0], [0, 0.04116, 0.95884]],
    "p3": [[0.82246, 0.17754, 0], [0.03319, 0.96681, 0], [0.01708, 0.07240, 0.91052]],
    "prophoto": [[0.52935, 0.33007, 0.14058], [0.09837, 0.87346, 0.02817], [0.01688, 0.11767, 0.86545]],
}


def in_space(srgb, name):
    values = fx.linear(srgb) @ np.transpose(FROM_SRGB[name])
    return fx.encoded(values) if name == "p3" else values ** (1 / {"adobe": 2.19922, "prophoto": 1.8}[name])


@pytest.fixture
def raw(tmp_path):
    return fx.write_dng(tmp_path / "a.dng", fx.captured(TRUTH))


def run(raw, **options):
    (outcome,) = upscale_files(raw, model="bayes", overwrite=True, **options)
    assert outcome.status == "done", outcome.message
    return tifffile.imread(outcome.destination), outcome


def distorted(image):
    y, x = np.mgrid[-120:120, -160:160] + 0.5
    zoom = 0.96 - 0.04 * (x * x + y * y) / 200**2
    return cv2.remap(image, np.float32(x * zoom + 162), np.float32(y * zoom + 117), cv2.INTER_CUBIC)


@pytest.mark.parametrize(
    "change, least",
    [
        (lambda image: image, 42),
        (lambda image: cv2.resize(image, (80, 60), interpolation=cv2.INTER_AREA), 36),
        (lambda image: image[:, 40:-40], 41),
        (lambda image: image[30:-30], 41),
        (lambda image: np.pad(image, ((40, 40), (0, 0), (0, 0))), 41),
        (distorted, 41),
        (np.rot90, 42),
        (lambda image: image[:, ::-1], 42),
        (lambda image: ndimage.rotate(image, 4, reshape=False, order=1)[20:180, 30:230], 36),
    ],
    ids=["same", "tiny", "square", "wide", "letterboxed", "lens", "rotated", "mirrored", "straightened and cropped"],
)
def test_the_reference_is_registered_and_its_look_covers_the_frame(raw, change, least):
    fx.save(raw.with_suffix(".jpg"), change(SHOWN), subsampling=0)
    pixels, outcome = run(raw, distortion="keep" if change is distorted else "auto")
    assert "look from a.jpg" in outcome.message
    assert fx.tone_psnr(pixels, STYLED) > least


def dodged(image):
    return np.clip(image * (1 + 0.35 * np.exp(-((X - 0.3) ** 2 + Y**2) / 0.1) - 0.2 * Y**2)[..., None], 0, 1)


def locally_mapped(image):
    return image ** np.exp(1.2 * (ndimage.gaussian_filter(image.mean(-1), 50) - 0.5))[..., None]


def only_reds(image):
    grey = image.mean(-1, keepdims=True)
    return grey + (image - grey) * np.clip(4 * (image[..., :1] - image[..., 1:2]), 0, 1)


@pytest.mark.parametrize("edit", [dodged, locally_mapped, only_reds])
def test_a_retouching_is_followed(raw, tmp_path, edit):
    tifffile.imwrite(tmp_path / "edit.tif", np.uint16(fx.halved(edit(TRUTH)) * 65535))
    assert fx.tone_psnr(run(raw, reference=tmp_path / "edit.tif")[0], edit(TRUTH)) > max(
        37, fx.tone_psnr(TRUTH, edit(TRUTH)) + 7
    )


def test_noise_blocks_and_halos_stay_out(raw):
    rough = SHOWN + 1.5 * (SHOWN - ndimage.gaussian_filter(SHOWN, (1, 1, 0)))
    fx.save(raw.with_suffix(".jpg"), rough + np.random.default_rng(0).normal(0, 0.03, rough.shape), quality=40)
    error = run(raw)[0] / 65535 - fx.styled(run(raw, reference="none")[0] / 65535)
    assert error.std() < 0.02 and (error - ndimage.gaussian_filter(error, (2, 2, 0))).std() < 0.007


def test_the_sidecar_comes_before_the_preview_and_that_before_neutral(tmp_path):
    raw = fx.write_dng(tmp_path / "a.dng", fx.captured(TRUTH), preview=SHOWN[2::5, 2::5])
    assert "embedded preview" in run(raw)[1].message
    fx.save(raw.with_suffix(".jpeg"), SHOWN)
    assert "a.jpeg" in run(raw)[1].message
    pixels, outcome = run(raw, reference="none")
    assert "neutral" in outcome.message and fx.tone_psnr(pixels, TRUTH) > 40


@pytest.mark.parametrize(
    "write, cause",
    [
        (lambda path: fx.save(path, fx.scene(240, 320, "coffee")), "another scene"),
        (lambda path: fx.save(path, 0 * SHOWN), "black"),
        (lambda path: path.write_bytes(fx.save(path, SHOWN).read_bytes()[:3000]), "truncated"),
    ],
)
def test_a_useless_reference_is_passed_over_unless_named(raw, write, cause):
    write(raw.with_suffix(".jpg"))
    pixels, outcome = run(raw)
    assert cause in outcome.message and fx.tone_psnr(pixels, TRUTH) > 40
    with pytest.raises(InputError, match=cause):
        upscale(raw, model="bayes", reference=raw.with_suffix(".jpg"))


def test_black_and_white_stays_so_but_its_dng_has_color(raw):
    fx.save(raw.with_suffix(".jpg"), SHOWN @ [0.6, 0.3, 0.1])
    pixels, outcome = run(raw)
    assert "black and white" in outcome.message and np.ptp(pixels, axis=-1).max() <= 2
    assert fx.tone_psnr(pixels[..., 0], STYLED @ [0.6, 0.3, 0.1]) > 38
    assert fx.tone_psnr(fx.libraw(upscale_files(raw, format="dng", model="bayes")[0].destination), TRUTH) > 40


@pytest.mark.parametrize("name", ["adobe", "p3"])
def test_a_wide_reference_keeps_its_colors_and_its_space(raw, name):
    exif = Image.Exif()
    exif[34665] = {40961: 65535, 40965: {1: "R03"}}
    marking = {"exif": exif} if name == "adobe" else {"icc_profile": COLOR_SPACES[name].icc}
    fx.save(raw.with_suffix(".jpg"), in_space(SHOWN, name), subsampling=0, **marking)
    pixels, outcome = run(raw)
    assert COLOR_SPACES[name].title in outcome.message and fx.tone_psnr(pixels, in_space(STYLED, name)) > 38
    assert fx.tone_psnr(run(raw, color_space="srgb")[0], STYLED) > 36


@pytest.mark.parametrize("name", FROM_SRGB)
def test_the_color_space_is_right_and_so_is_its_profile(raw, name):
    pixels, outcome = run(raw, color_space=name)
    assert fx.tone_psnr(pixels, in_space(run(raw, output=raw.with_name("srgb.tif"))[0] / 65535, name)) > 55
    with Image.open(outcome.destination) as image, raw.with_name("p.icc").open("wb+") as profile:
        profile.write(image.info["icc_profile"])
        profile.seek(0)
        assert (
            fx.tone_psnr(np.asarray(ImageCms.profileToProfile(image, profile, ImageCms.createProfile("sRGB"))), TRUTH)
            > 38
        )


def test_a_flat_field_takes_its_reference(tmp_path):
    flat = np.full((64, 96, 3), [0.3, 0.4, 0.5])
    pixels, _ = run(fx.write_dng(tmp_path / "a.dng", fx.sensed(flat), preview=flat * [1.3, 1.2, 1.25]))
    assert np.abs(pixels / 65535 - flat[0, 0] * [1.3, 1.2, 1.25]).max() < 0.008


def rendered(path, crop):
    return [upscale(path, model="bayes", crop=crop, reference=reference) / 65535 for reference in ("auto", "none")]


def test_a_small_moon_keeps_its_brightness_and_texture(tmp_path):
    y, x = np.indices((900, 1200))
    scene = np.where(np.hypot(y - 100, x - 100) < 24, 0.6 + 0.08 * np.sin(x / 4) * np.sin(y / 5), 0.1)[
        ..., None
    ] * np.ones(3)
    path = fx.write_dng(tmp_path / "a.dng", fx.sensed(scene), preview=fx.styled(scene))
    ours, neutral = rendered(path, (86, 86, 28, 28))
    assert np.abs(ours - fx.styled(neutral)).max() < 0.02


@pytest.mark.parametrize("tint", [(1, 1, 1), (0.3, 0.7, 1)], ids=["grey", "blue"])
def test_small_vivid_things_keep_their_colour(tmp_path, tint):
    scene = fx.scene(900, 1200).mean(-1, keepdims=True) * tint
    colors = 0.85 * np.array([(1, 0.1, 0.1), (1, 0.8, 0.1), (1, 0.1, 1), (0.1, 0.8, 0.1)])
    for number, color in enumerate(colors):
        scene[100:108, 100 + 40 * number : 108 + 40 * number] = color
    ours, neutral = rendered(
        fx.write_dng(tmp_path / "a.dng", fx.sensed(scene), preview=fx.halved(scene)), (100, 100, 160, 8)
    )
    assert np.abs(ours - neutral).reshape(16, 4, 80, 3)[4:12, :, 4:12].max() < 0.04


@pytest.mark.parametrize("overlay", ["white frame", "black bar", "label", "lettering"])
def test_what_is_painted_on_a_reference_stays_out(raw, overlay):
    painted = SHOWN.copy()
    if overlay == "white frame":
        painted = np.pad(SHOWN[14:-14, 14:-14], ((14, 14), (14, 14), (0, 0)), constant_values=1)
    elif overlay == "lettering":
        cover = cv2.putText(np.zeros(SHOWN.shape[:2], "u1"), "PROOF", (40, 140), cv2.FONT_HERSHEY_SIMPLEX, 2.5, 255, 9)
        painted[cover > 127] = 1
    else:
        painted[np.s_[200:] if overlay == "black bar" else np.s_[60:150, 180:260]] = (
            0 if overlay == "black bar" else (0.1, 0.7, 0.2)
        )
    fx.save(raw.with_suffix(".jpg"), painted)
    assert fx.tone_psnr(run(raw)[0], STYLED) > 37


def test_a_chance_match_that_collapses_the_picture_is_no_alignment():
    assert realign(SHOWN, Alignment(SHOWN, np.zeros(8), 1), np.ones(SHOWN.shape[:2], bool)).score == 0
