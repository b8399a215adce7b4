import struct

import fixtures as fx
import numpy as np
import pytest
import tifffile

from rawsr_jax import InputError, upscale, upscale_files
from rawsr_jax.io.raws import read_raw

TRUTH = fx.scene(192, 256)
VALUES = fx.captured(TRUTH)
MOSAIC = fx.mosaicked(VALUES)
COUNTS = np.rint(MOSAIC * 65535).astype("u2")
LOSSLESS_JPEG = {"compression": "jpeg", "compressionargs": {"lossless": True}, "bitspersample": 16, "tile": (48, 64)}


def sensor(path):
    frame = read_raw(path).frame
    return frame.window(0, 0, *frame.counts.shape[:2])[..., 0]


@pytest.mark.parametrize(
    "data, tags, layout",
    [
        (COUNTS, [], LOSSLESS_JPEG),
        (COUNTS, [], {"compression": "jpegxl_dng", "compressionargs": {"lossless": True}, "tile": (48, 64)}),
        (COUNTS, [], {"byteorder": ">"}),
        (MOSAIC.astype("f4"), [], {"compression": "zlib", "predictor": 3, "tile": (48, 64)}),
        (
            COUNTS.reshape(48, 2, 64, 2).transpose(1, 0, 3, 2).reshape(96, 128),
            [(50975, "H", 1, 2), (52547, "H", 1, 2)],
            {},
        ),
        (65535 - COUNTS, [(50712, "H", 65536, tuple(range(65535, -1, -1)))], {}),
        (
            np.rint(np.sqrt(MOSAIC) * 65535).astype("u2"),
            [fx.opcode_list(51009, (8, struct.pack(">9I3d", 0, 0, 96, 128, 0, 1, 1, 1, 2, 0, 0, 1)))],
            {},
        ),
    ],
    ids=["lossless JPEG", "JPEG XL", "big-endian", "floats", "interleaved", "linearisation table", "polynomial"],
)
def test_every_encoding_gives_the_same_values(tmp_path, data, tags, layout):
    np.testing.assert_allclose(
        sensor(fx.write_stored(tmp_path / "a.dng", data, tags=tags, **layout)), MOSAIC, atol=4e-5
    )


def test_black_may_be_fractions_in_any_pattern_and_differ_by_row_and_column(tmp_path):
    black, down, across = 300.25 + np.arange(36).reshape(6, 6), np.arange(96) % 5 / 2, -(np.arange(128) % 7)
    floor = fx.tiled(black, MOSAIC.shape) + down[:, None] + across
    tags = [
        (50713, "H", 2, (6, 6)),
        fx.rational(50714, black),
        fx.rational(50716, down, True),
        fx.rational(50715, across, True),
    ]
    data = np.rint(MOSAIC * (65535 - black.max() - 2) + floor).astype("u2")
    np.testing.assert_allclose(sensor(fx.write_stored(tmp_path / "a.dng", data, tags=tags)), MOSAIC, atol=1e-5)


def test_an_hdr_merge_keeps_its_deep_shadows(tmp_path):
    data = np.full((96, 128), 3e-6, "f4")
    data[:8, :8] = 1
    (outcome,) = upscale_files(fx.write_stored(tmp_path / "a.dng", data), format="dng", model="bayes")
    np.testing.assert_allclose(fx.read_linear(outcome.destination)[0][64:], 3e-6, rtol=0.03)


def test_a_floating_point_result_of_several_tiles_is_the_integer_one(tmp_path):
    counts = np.rint(fx.mosaicked(fx.captured(fx.scene(288, 600))) * 65535)
    sources = (
        fx.write_stored(tmp_path / "a.dng", counts.astype("u2")),
        fx.write_stored(tmp_path / "b.dng", (counts / 65535).astype("f4")),
    )
    whole, floating = (
        fx.read_linear(one.destination)[0] for one in upscale_files(sources, format="dng", model="bayes")
    )
    assert floating.shape == (288, 600, 3)
    np.testing.assert_allclose(floating.clip(0, 1), whole, atol=1e-4)


def test_quad_bayer(tmp_path):
    cell = np.kron(fx.CELLS["RGGB"], np.ones((2, 2), int))
    truth = fx.scene(768, 1024)
    path = fx.write_stored(
        tmp_path / "a.dng", np.rint(fx.mosaicked(fx.captured(truth), cell) * 65535).astype("u2"), cell
    )
    assert fx.psnr(upscale(path), truth) > 30


def test_white_balance_from_a_chromaticity(tmp_path):
    tungsten = np.array([0.4476, 0.4074, 0.145])
    path = fx.write_dng(tmp_path / "a.dng", VALUES, gains=None, main=[fx.rational(50729, tungsten[:2])])
    neutral = fx.SRGB_TO_CAMERA @ np.linalg.solve(fx.SRGB_TO_XYZ, tungsten) / fx.GAINS
    np.testing.assert_allclose(read_raw(path).frame.gains, neutral.max() / neutral, rtol=1e-3)
    tags = fx.read_linear(upscale_files(path, format="dng", model="bayes")[0].destination)[1]
    assert 50729 in tags and 50728 not in tags


@pytest.mark.parametrize("tag", [(274, "H", 1, 0), fx.rational(50734, [0.8])], ids=["orientation 0", "response limit"])
def test_tags_that_must_change_nothing(tmp_path, tag):
    np.testing.assert_allclose(sensor(fx.write_stored(tmp_path / "a.dng", COUNTS, tags=[tag])), MOSAIC, atol=1e-5)


def test_a_tile_that_does_not_decode_is_an_error(tmp_path):
    path = fx.write_stored(tmp_path / "a.dng", COUNTS, **LOSSLESS_JPEG)
    with tifffile.TiffFile(path) as tiff, path.open("rb+") as file:
        file.seek(tiff.pages.first.dataoffsets[1])
        file.write(bytes(200))
    with pytest.raises(InputError, match="damaged"):
        read_raw(path)


def test_a_vignette_is_applied(tmp_path):
    y, x = (np.indices((96, 128)) + 0.5 - [[[48]], [[64]]]) / 80
    tags = [fx.opcode_list(51022, (3, struct.pack(">7d", 0.8, 0, 0, 0, 0, 0.5, 0.5)))]
    shaded = fx.write_dng(tmp_path / "a.dng", VALUES / (1 + 0.8 * (y * y + x * x))[..., None], tags=tags)
    assert (
        fx.tone_psnr(upscale(shaded, model="bayes"), upscale(fx.write_dng(tmp_path / "b.dng", VALUES), model="bayes"))
        > 50
    )
