import shutil
import struct

import fixtures as fx
import numpy as np
import pytest
import tifffile
from PIL import Image, ImageOps

from rawsr_jax import InputError, upscale, upscale_files
from rawsr_jax.io import libraw, raws
from rawsr_jax.io.stored import rendering_matrix

TRUTH = fx.scene(768, 1024)[100:292, 330:586]
VALUES = fx.captured(TRUTH)


def result(path, values=VALUES, *cell, **options):
    return upscale(fx.write_dng(path / "a.dng", values, *cell, **options), model="bayes")


@pytest.mark.parametrize("cell", [fx.CELLS["GRBG"], fx.X_TRANS, None])
def test_libraw_and_our_own_reader_agree_on_a_dng(tmp_path, monkeypatch, cell):
    tags = [(50719, "I", 2, (6, 2)), (50720, "I", 2, (110, 84))]
    path = fx.write_dng(tmp_path / "a.dng", VALUES, cell, orientation=6, tags=tags)
    ours = upscale(path, model="bayes")
    monkeypatch.setattr(raws, "read_dng", lambda path: None)
    assert fx.psnr(upscale(path, model="bayes"), ours) > 60


@pytest.mark.parametrize("order", fx.CELLS)
@pytest.mark.parametrize("model", ["fast", "bayes"])
def test_every_bayer_order_and_odd_size_gives_the_same_picture(tmp_path, order, model):
    truth = fx.scene(512, 512)[40:232, 100:356]  # not enlarged, or its softness would be taken for the lens's
    path = fx.write_dng(tmp_path / "a.dng", fx.captured(truth)[:-1, :-3], fx.CELLS[order])
    assert fx.psnr(upscale(path, model=model), truth[:-2, :-6]) > {"fast": 31, "bayes": 30}[model]


def test_odd_margins_do_not_shift_the_picture(tmp_path):
    values = np.pad(VALUES, ((3, 2), (5, 2), (0, 0)))
    tags = [(50829, "I", 4, (3, 5, 99, 133)), (50719, "I", 2, (2, 2)), (50720, "I", 2, (120, 90))]
    stored = fx.write_dng(tmp_path / "a.dng", values, tags=tags)
    with tifffile.TiffFile(stored, mode="r+") as tiff:  # the pattern is counted from the active area
        tiff.pages.first.tags[33422].overwrite(bytes([2, 1, 1, 0]))
    assert fx.psnr(upscale(stored, model="bayes"), TRUTH[4:184, 4:244]) > 32


def test_each_channel_has_its_black_and_values_below_it_are_kept(tmp_path):
    assert fx.psnr(result(tmp_path, black=[[200, 900], [500, 1300]]), result(tmp_path)) > 55
    frame = raws.read_raw(fx.write_dng(tmp_path / "b.dng", VALUES - 0.01)).frame
    assert frame.window(0, 0, 96, 128).min() < -0.005


def test_a_dark_raw_is_not_scaled_by_its_maximum(tmp_path):
    assert fx.psnr(result(tmp_path, VALUES * 0.3), fx.encoded(fx.linear(TRUTH) * 0.3)) > 38


@pytest.mark.parametrize("saturation", [1.0, 0.9])
@pytest.mark.parametrize("model", ["fast", "bayes"])
def test_blown_highlights_are_white_even_if_the_sensor_clips_early(tmp_path, saturation, model):
    values = VALUES.copy()
    values[20:70, 30:90] = 4
    path = fx.write_dng(tmp_path / "a.dng", np.minimum(values, saturation))
    blown = upscale(path, model=model)[60:120, 80:160] / 257
    assert blown.min() > 254.5


def test_either_matrix_serves():
    class Camera:
        num_colors, daylight_whitebalance = 3, [*fx.GAINS, 0]
        rgb_xyz_matrix, color_matrix = np.zeros((4, 3)), np.pad(fx.MATRIX, ((0, 0), (0, 1)))

    xyz_to_camera = libraw._xyz_to_camera(Camera)
    np.testing.assert_allclose(xyz_to_camera @ fx.SRGB_TO_XYZ, fx.SRGB_TO_CAMERA / fx.GAINS[:, None], atol=1e-3)
    Camera.rgb_xyz_matrix, Camera.color_matrix = np.pad(xyz_to_camera, ((0, 1), (0, 0))), np.zeros((3, 4))
    np.testing.assert_allclose(rendering_matrix(libraw._xyz_to_camera(Camera))[0], fx.MATRIX, atol=1e-6)


def test_missing_white_balance_comes_from_the_reference_else_daylight(tmp_path):
    tungsten = VALUES * [1.4, 1, 0.6]
    assert fx.tone_psnr(result(tmp_path, gains=None), TRUTH) > 40
    assert fx.tone_psnr(result(tmp_path, tungsten, gains=None, preview=fx.halved(TRUTH)), TRUTH) > 40
    (outcome,) = upscale_files(tmp_path / "a.dng", format="dng", model="bayes")
    assert fx.tone_psnr(fx.libraw(outcome.destination), TRUTH) > 38


@pytest.mark.parametrize("orientation", range(1, 9))
def test_orientation_and_the_makers_crop_are_applied_once(tmp_path, orientation):
    def turned(image):
        picture = Image.fromarray(fx.as_uint8(image))
        picture.getexif()[274] = orientation
        return np.asarray(ImageOps.exif_transpose(picture))

    tags = [(50719, "I", 2, (6, 2)), (50720, "I", 2, (110, 84))]
    options = {"orientation": orientation, "tags": tags, "black": [[200, 900], [500, 1300]]}
    truth = fx.styled(TRUTH[4:172, 12:232])
    assert fx.psnr(result(tmp_path, VALUES[:95, :127], preview=fx.halved(truth), **options), turned(truth)) > 31


def test_oblong_pixels_come_out_square(tmp_path):
    narrow = VALUES.reshape(96, 64, 2, 3).mean(2)
    assert fx.psnr(result(tmp_path, narrow, tags=[fx.rational(50718, [2, 1])]), TRUTH) > 29


@pytest.mark.parametrize("code", [51009, 51022])
def test_gain_maps_are_applied(tmp_path, code):
    y, x = (np.mgrid[:96, :128] + 0.5) / [[[96]], [[128]]]
    shaded = VALUES / np.dstack([1 + x, 1 + y, 1 + x])
    across, down = [1, 2, 1, 2], [1, 1, 2, 2]

    def gain_map(top, left, plane, pitch, gains):
        return 9, struct.pack(">10I4dI4f", top, left, 96, 128, plane, 1, pitch, pitch, 2, 2, 1, 1, 0, 0, 1, *gains)

    by_site = [gain_map(i // 2, i % 2, 0, 2, gains) for i, gains in enumerate((across, down, down, across))]
    by_plane = [gain_map(0, 0, plane, 1, gains) for plane, gains in enumerate((across, down, across))]
    tags = [fx.opcode_list(code, *(by_site if code == 51009 else by_plane))]
    assert fx.psnr(result(tmp_path, shaded, tags=tags), result(tmp_path)) > 50


@pytest.mark.parametrize("kind", ["X-Trans", "four-colour", "monochrome", "without a mosaic"])
def test_other_sensors_are_restored_and_the_bayesian_solve_is_named(tmp_path, kind):
    truth, path = fx.scene(512, 512)[40:232, 100:356], tmp_path / "a.dng"  # not enlarged, as above
    if kind == "X-Trans":
        fx.write_dng(path, VALUES[1:, 2:], fx.X_TRANS, orientation=3)
        truth = TRUTH[2:, 4:][::-1, ::-1]
    elif kind == "four-colour":
        truth = TRUTH
        filters = np.array([[0.1, 0.8, 0.1], [0.1, 0.45, 0.45], [0.45, 0.1, 0.45], [0.45, 0.45, 0.1]])
        values, tags = fx.halved(fx.linear(TRUTH)) @ filters.T, [(50710, "B", 4, (1, 3, 4, 5))]
        fx.write_dng(path, values, [[0, 1], [2, 3]], gains=np.ones(4), from_srgb=filters, tags=tags)
        with tifffile.TiffFile(path, mode="r+") as tiff:
            tiff.pages.first.tags[33422].overwrite(bytes([1, 3, 4, 5]))
    elif kind == "monochrome":
        truth = truth[..., 1:2].repeat(3, -1)
        fx.write_dng(path, fx.halved(fx.linear(truth[..., 1:2])), None, gains=None, from_srgb=None)
    else:
        fx.write_dng(path, fx.captured(truth), None)
    (outcome,), (linear,) = upscale_files(path), upscale_files(path, format="dng")
    assert (f"{kind} sensor: Bayesian solve" in outcome.message) == (kind == "four-colour")
    assert fx.psnr(tifffile.imread(outcome.destination), truth) > 29
    assert fx.psnr(fx.libraw(linear.destination), truth) > 29


def test_a_layout_that_only_libraw_knows_is_developed_by_it(tmp_path, monkeypatch):
    monkeypatch.setattr(raws, "read_dng", lambda path: None)
    monkeypatch.setattr(libraw, "_sensor", lambda raw: None)
    assert fx.psnr(result(tmp_path, orientation=3), TRUTH[::-1, ::-1]) > 29


def test_awkward_names_work(tmp_path):
    path = shutil.copy(fx.write_dng(tmp_path / "a.dng", VALUES), tmp_path / "café [1] 写真.DNG")
    fx.save(tmp_path / "café [1] 写真.JPG", fx.halved(TRUTH))
    (outcome,) = upscale_files(path, model="bayes")
    assert outcome.destination.name == "café [1] 写真_2x.tif" and "写真.JPG" in outcome.message


@pytest.mark.parametrize(
    "name, damage, cause",
    [
        ("a.dng", lambda data: b"", "empty"),
        ("a.dng", lambda data: data[: len(data) // 2], "truncated"),
        ("a.dng", lambda data: data[:100], "damaged"),
        ("a.dng", lambda data: data[:-24576] + bytes(24576), "holds no picture"),
        ("a.dng", lambda data: data[:-24576] + np.random.default_rng(0).bytes(24576), "holds no picture"),
        ("a.cr2", lambda data: b"not a raw" * 999, "does not know it"),
        ("a.gpr", lambda data: b"not a raw" * 999, "VC-5"),
        ("a.nef", lambda data: b"not a raw" * 999, "High Efficiency"),
        (
            "a.dng",
            lambda data: data.replace(struct.pack("<HHIH", 259, 3, 1, 1), struct.pack("<HHIH", 259, 3, 1, 52546)),
            "damaged",
        ),
        ("a.jpg", lambda data: data, "rawsr interpolate"),
    ],
)
def test_unreadable_files_name_their_cause(tmp_path, name, damage, cause):
    (tmp_path / name).write_bytes(damage(fx.write_dng(tmp_path / "whole.dng", VALUES).read_bytes()))
    with pytest.raises(InputError, match=cause):
        upscale(tmp_path / name, model="bayes")


def test_an_ordinary_tiff_points_to_interpolate(tmp_path):
    with pytest.raises(InputError, match="rawsr interpolate"):
        upscale(fx.save(tmp_path / "a.tif", TRUTH), model="bayes")


def test_over_250_megapixels_is_refused_from_the_header(tmp_path):
    with tifffile.TiffFile(fx.write_dng(tmp_path / "a.dng", VALUES), mode="r+") as tiff:
        for code in (256, 257, 278):
            tiff.pages.first.tags[code].overwrite(16_000)
    with pytest.raises(InputError, match="256 MP, over the limit of 250"):
        upscale(tmp_path / "a.dng", model="bayes")
