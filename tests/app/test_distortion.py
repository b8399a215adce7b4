import struct

import cv2
import fixtures as fx
import numpy as np
import pytest
import tifffile
from scipy import ndimage

from rawsr_jax import upscale, upscale_files

HEIGHT, WIDTH, LINE = 600, 900, 60
SCENE = fx.scene(HEIGHT, WIDTH, "coffee", soft=0.8).copy()
SCENE[LINE - 25 : LINE + 25] = 0.2 + 0.6 * np.exp(-((np.arange(-25, 25) / 2) ** 2))[:, None, None]
OFFSETS = np.indices((HEIGHT, WIDTH)) + 0.5 - np.reshape((HEIGHT, WIDTH), (2, 1, 1)) / 2
SQUARES = (OFFSETS**2).sum(0) / (np.hypot(HEIGHT, WIDTH) / 2) ** 2


def bent(gain):
    """What the sensor records, if it sees `gain` times as far out."""
    y, x = (OFFSETS * gain + np.reshape((HEIGHT - 1, WIDTH - 1), (2, 1, 1)) / 2).astype("f4")
    return fx.sensed(cv2.remap(SCENE, x, y, cv2.INTER_LANCZOS4, borderMode=cv2.BORDER_REFLECT).clip(0, 1))


def inverse(terms):
    """The gain that a DNG's warp with those terms undoes."""
    radii = np.linspace(0, 1.3, 999)
    return np.interp(np.sqrt(SQUARES), radii * np.polyval(terms[::-1], radii**2), radii) / np.sqrt(SQUARES)


def warp(*planes):
    data = b"".join(struct.pack(">6d", *terms, 0, 0) for terms in planes)
    return fx.opcode_list(51022, (1, struct.pack(">I", len(planes)) + data + struct.pack(">2d", 0.5, 0.5)))


def bow(pixels):
    """Of the bright line, in raw pixels."""
    band = ndimage.uniform_filter1d(pixels[: 4 * LINE, 10:-10, 1].astype(float), 9, 1)
    return np.ptp((2 * band[8:-8] - band[:-16] - band[16:] - 3 * np.abs(band[:-16] - band[16:])).argmax(0)) / 2


def run(path, **options):
    (outcome,) = upscale_files(path, model="bayes", overwrite=True, **options)
    assert outcome.status == "done", outcome.message
    return outcome


BARREL = (1, -0.11, 0.01, 0)


@pytest.fixture
def raw(tmp_path):
    return fx.write_dng(tmp_path / "a.dng", bent(inverse(BARREL)), preview=fx.styled(fx.halved(SCENE)))


def test_the_previews_straight_lines_and_field_are_followed(raw):
    outcome = run(raw)
    straight = tifffile.imread(outcome.destination)
    assert "straightened by up to" in outcome.message and straight.shape == (2 * HEIGHT, 2 * WIDTH, 3)
    assert bow(upscale(raw, model="bayes", distortion="keep")) > 15 and bow(straight) <= 1
    assert fx.psnr(fx.halved(straight / 65535), fx.styled(SCENE)) > 33
    np.testing.assert_allclose(upscale(raw, model="bayes", crop=(700, 40, 200, 99)), straight[80:278, 1400:], atol=1)


@pytest.mark.parametrize("terms", [BARREL, (1, 0.06, 0, 0)], ids=["barrel", "pincushion"])
def test_an_opcode_straightens_without_a_reference_and_leaves_no_empty_corner(tmp_path, terms):
    values = bent(inverse(terms))
    values[-1] = values[:, -1] = values[:, 0] = 0.9 / fx.GAINS  # a corner past the edge would repeat this
    outcome = run(fx.write_dng(tmp_path / "a.dng", values, tags=[warp(terms)]))
    pixels = tifffile.imread(outcome.destination)
    assert "from its DNG opcode" in outcome.message and bow(pixels) <= 1
    assert pixels[-12:-6, 6:12].min(-1).mean() < 50_000 > pixels[-12:-6, -12:-6].min(-1).mean()


def test_an_opcode_that_only_moves_red_and_blue_gives_way_to_the_preview(tmp_path):
    tags = [warp((1.0002, 0, 0, 0), (1, 0, 0, 0), (0.9998, 0, 0, 0))]
    path = fx.write_dng(tmp_path / "a.dng", bent(inverse(BARREL)), preview=fx.halved(SCENE), tags=tags)
    assert bow(upscale(path, model="bayes")) <= 1


@pytest.mark.parametrize("case", ["under a pixel", "the preview is bent too", "little to go by"])
def test_a_picture_is_not_resampled_without_sure_cause(tmp_path, case):
    values = bent(inverse((1, -0.002, 0, 0) if case == "under a pixel" else BARREL))
    shown = fx.encoded(values * fx.GAINS @ fx.MATRIX.T) if case == "the preview is bent too" else SCENE
    if case == "little to go by":
        middle = (SQUARES < 0.01)[..., None]
        values, shown = np.where(middle, values, 0.2 / fx.GAINS), np.where(middle, shown, fx.encoded(0.2))
    outcome = run(fx.write_dng(tmp_path / "a.dng", values, preview=fx.halved(shown)))
    assert "look from" in outcome.message and "not straightened" in outcome.message
    kept = upscale(outcome.source, model="bayes", distortion="keep")
    np.testing.assert_array_equal(tifffile.imread(outcome.destination), kept)


def test_a_dng_is_not_resampled_and_carries_the_correction(raw):
    kept, _ = fx.read_linear(run(raw, format="dng", scale=1, distortion="keep").destination)
    outcome = run(raw, format="dng", scale=1)
    values, tags = fx.read_linear(outcome.destination)
    count, kind, *_, planes = struct.unpack_from(">6I", tags[51022])
    radii, terms = np.linspace(0, 1, 9), struct.unpack_from(">4d", tags[51022], 24)
    assert (values == kept).all() and (count, kind, planes) == (1, 1, 1) and "tells editors" in outcome.message
    np.testing.assert_allclose(*(radii * np.polyval(t[::-1], radii**2) for t in (terms, BARREL)), atol=0.003)


def test_a_dngs_crop_shows_the_subject_of_the_straightened_crop(raw):
    part = fx.libraw(run(raw, format="dng", scale=1, crop=(780, LINE - 20, 60, 41)).destination)
    assert abs(part[:, 30, 1].argmax() - 20) <= 1
