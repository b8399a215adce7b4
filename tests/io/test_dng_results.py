import struct

import fixtures as fx
import numpy as np
import pytest
import rawpy
import tifffile
from scipy import ndimage

from rawsr_jax import upscale_files
from rawsr_jax.io import dng, dng_color, raws
from rawsr_jax.io.images import upright
from rawsr_jax.io.writers import Canvas

VALUES = fx.captured(fx.scene())


def tags_of(path, **options):
    (outcome,) = upscale_files(path, format="dng", model="bayes", overwrite=True, **options)
    return fx.read_linear(outcome.destination)[1]


def gains_of(table, height, width):
    """A tone map's first gain at each pixel."""
    rows, columns, *spacing, top, left, points = struct.unpack_from("<2I4dI", table)
    places = (np.indices((height, width)).T + 0.5) / (height, width)
    gains = np.frombuffer(table, "<f4", offset=64).reshape(rows, columns, points)[..., 0]
    return ndimage.map_coordinates(gains, ((places - (top, left)) / spacing).T, order=1, mode="nearest")


@pytest.mark.parametrize("orientation", range(1, 9))
def test_the_tone_map_and_the_cameras_crop_turn_with_the_picture(tmp_path, orientation):
    table = (
        struct.pack("<2I4dI5f", 2, 3, 0.5, 0.3, 0.1, 0.2, 2, 0.3, 0.3, 0.3, 0, 0) + np.arange(12, dtype="<f4").tobytes()
    )
    stated = [(52525, 7, len(table), table), fx.rational(51125, [0.25, 0, 0.5, 0.75])]
    path = fx.write_dng(tmp_path / "a.dng", VALUES, orientation=orientation, tags=stated)
    gains, shown = upright(gains_of(table, 96, 128), orientation), np.zeros((96, 128), bool)
    shown[24:48, :96] = True
    tags = tags_of(path)
    np.testing.assert_allclose(gains_of(tags[52525], *gains.shape), gains, atol=1e-5)
    top, left, bottom, right = np.rint(np.divide(*np.reshape(tags[51125], (4, 2)).T) * (gains.shape * 2)).astype(int)
    assert upright(shown, orientation)[top:bottom, left:right].sum() == (bottom - top) * (right - left) == shown.sum()
    part = tags_of(path, crop=(10, 20, 40, 30))
    np.testing.assert_allclose(gains_of(part[52525], 30, 40), gains[20:50, 10:50], atol=1e-5)
    assert 51125 not in part and tuple(part[50706]) == (1, 6, 0, 0)


def test_a_monochrome_dng_keeps_its_brightness(tmp_path):
    options = {"gains": None, "from_srgb": None, "main": [fx.rational(50730, [0.75], signed=True)]}
    assert tags_of(fx.write_dng(tmp_path / "a.dng", VALUES[..., 1:2], None, **options))[50730] == (3, 4)


def test_a_makers_raw_is_as_bright_as_its_preview(tmp_path, monkeypatch):
    monkeypatch.setattr(raws, "read_dng", lambda path: None)
    values = fx.captured(fx.scene(384, 512))
    values *= 0.09 / np.median(values[..., 1])
    shown = np.interp(2 * values * fx.GAINS @ fx.MATRIX.T, [0, 0.1, 0.18, 0.3, 1], [0, 0.195, 0.388, 0.597, 1])
    path = fx.write_dng(tmp_path / "a.dng", values, preview=fx.encoded(shown))
    assert np.divide(*tags_of(path)[50730]) == pytest.approx(1, abs=0.1)


def test_stripping_drops_the_profiles_name_and_copyright(tmp_path):
    path = fx.write_dng(tmp_path / "a.dng", VALUES, main=[(50936, "s", 0, "My look"), (50942, "s", 0, "Mine")])
    assert {50936, 50942} <= tags_of(path).keys() and not {50936, 50942} & tags_of(path, strip_metadata=True).keys()


def test_a_result_past_libraws_limit_is_noted():
    assert [len(dng.size_notes(Canvas((16384, width, 3), "uint16"))) for width in (16384, 16385)] == [0, 1]


def test_a_simulated_dng_says_which_image_is_the_raw(tmp_path):
    dng.write_simulated_dng(tmp_path / "a.dng", fx.mosaicked(VALUES), fx.MATRIX, fx.GAINS, fx.as_uint8(fx.scene()))
    with tifffile.TiffFile(tmp_path / "a.dng") as tiff:
        assert tiff.pages.first.pages[0].aspage().tags[254].value == 0 and tiff.pages.first.tags[274].value == 1


@pytest.mark.parametrize("dtype, compress", [("uint16", False), ("uint16", True), ("float32", False)])
@pytest.mark.parametrize("shape", [(32, 32), (50, 700), (300, 41), (64, 512), (100, 600), (131, 1100)])
def test_libraw_reads_a_result_of_any_shape(tmp_path, shape, dtype, compress):
    values = np.random.default_rng(0).uniform(size=(*shape, 3))
    pixels = (values * (65535 if dtype == "uint16" else 1)).astype(dtype)
    canvas = Canvas(pixels.shape, dtype, compress=compress)
    tags = list(dng_color.basic_color_tags("Test", np.eye(3), np.ones(3)).values())
    dng.write_dng(tmp_path / "a.dng", canvas, np.array_split(pixels, 3), fx.as_uint8(fx.scene()), tags, [])
    with rawpy.imread(str(tmp_path / "a.dng")) as raw:
        read = raw.raw_image[..., :3] / raw.white_level
    np.testing.assert_allclose(read, values, atol=1e-4)  # LibRaw cuts floats to 14 bits
