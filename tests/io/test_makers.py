"""The files in tests/makers are made-up flat fields in the makers' own formats."""

import io
import shutil
from pathlib import Path

import fixtures as fx
import numpy as np
import pytest
from PIL import Image
from PIL.TiffImagePlugin import IFDRational

from rawsr_jax import upscale, upscale_files
from rawsr_jax.app.photograph import Photograph
from rawsr_jax.frame import Box
from rawsr_jax.io import raws
from rawsr_jax.io.metadata import raw_metadata

MAKERS = Path(__file__).parent.parent / "makers"


@pytest.mark.parametrize(
    "name", ["nikon_small_grey.nef", "nikon_z6_red.nef", "phase_one_dark_grey.iiq", "sony_medium_grey.arw"]
)
def test_a_makers_file_and_its_dng_come_out_as_libraw_develops_it(tmp_path, name):
    right = fx.libraw(MAKERS / name)[16:-16, 16:-16].mean((0, 1))
    np.testing.assert_allclose(upscale(MAKERS / name, model="bayes").mean((0, 1)) / 65535, right, atol=0.006)
    (outcome,) = upscale_files(MAKERS / name, tmp_path, format="dng", model="bayes")
    np.testing.assert_allclose(fx.libraw(outcome.destination).mean((0, 1)), right, atol=0.006)


def test_a_camera_without_a_matrix_is_named_as_such_and_gets_no_dng(tmp_path):
    path = shutil.copy(MAKERS / "nikon_z50ii_red.nef", tmp_path)
    tiff, dng = (upscale_files(path, format=format, model="bayes")[0] for format in ("tiff", "dng"))
    assert (tiff.status, dng.status) == ("done", "failed") and "no colour matrix" in tiff.message
    assert "no colour matrix" in dng.message


def test_an_unknown_matrix_is_fitted_to_the_preview(tmp_path):
    truth = fx.scene(384, 512)
    balanced = fx.captured(truth) * fx.GAINS
    pale = (0.7 * balanced + 0.3 * balanced.mean(-1, keepdims=True)) / fx.GAINS  # its filters overlap more than most
    path = fx.write_dng(tmp_path / "a.dng", pale, from_srgb=None, preview=fx.halved(truth) ** 0.8)
    (outcome,) = upscale_files(path, format="dng", model="bayes")
    fitted, guessed = fx.libraw(outcome.destination), upscale(path, model="bayes", reference="none")
    assert "fitted" in outcome.message and fx.tone_psnr(fitted, truth) > fx.tone_psnr(guessed, truth) + 3


def test_a_grey_bitmap_is_no_black_and_white_look(tmp_path):
    sketch = fx.scene(24, 32).mean(-1, keepdims=True).repeat(3, -1)
    assert Photograph(fx.write_dng(tmp_path / "a.dng", fx.captured(fx.scene()), preview=sketch), "bayes").look is None


def with_exif(path, own):
    exif = Image.Exif()
    exif[271], exif[34665] = "Maker", own
    path.write_bytes(exif.tobytes()[6:])
    return raw_metadata(path, None, {})


def nikon_note(tags):
    note = Image.Exif()
    note.update(tags)
    return b"Nikon\0\2\x10\0\0" + note.tobytes()[6:]


@pytest.mark.parametrize(
    "exif, adobe",
    [
        ({40961: 1}, False),
        ({40961: 2}, True),
        ({40961: 0xFFFF}, True),
        ({40961: 0xFFFF, 40965: {1: "R98"}}, False),
        ({37500: nikon_note({0x1E: 2})}, True),
        ({37500: nikon_note({0x1E: 1})}, False),
    ],
)
def test_each_way_of_marking_adobe_rgb(tmp_path, exif, adobe):
    assert with_exif(tmp_path / "a.nef", exif).adobe_rgb == adobe


def test_a_lens_without_a_name_is_called_by_its_range(tmp_path):
    limits = tuple(IFDRational(n) for n in (18, 55, 3.5, 5.5))
    found = with_exif(tmp_path / "a.nef", {42036: "----", 37500: nikon_note({0x84: limits})})
    assert found.exif[42036][1] == b"18-55mm f/3.5-5.5"


def test_a_cr3s_rating_is_kept(tmp_path):
    packet = (
        '<x:xmpmeta xmlns:x="adobe:ns:meta/"><rdf:RDF xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#">'
        '<rdf:Description xmlns:xmp="http://ns.adobe.com/xap/1.0/"><xmp:Rating>4</xmp:Rating></rdf:Description>'
        "</rdf:RDF></x:xmpmeta>"
    )
    (tmp_path / "a.cr3").write_bytes(b"\0\0\0\x18ftypcrx uuid" + packet.encode())
    assert [element.text for element in raw_metadata(tmp_path / "a.cr3", None, {}).properties] == ["4"]


def test_print_resolution_is_kept(tmp_path):
    path = fx.write_stored(
        tmp_path / "a.dng", np.full((64, 64), 9000, "u2"), resolution=(300, 300), resolutionunit="inch"
    )
    assert Image.open(io.BytesIO(upscale_files(path, model="bayes")[0].destination.read_bytes())).info["dpi"] == (
        300,
        300,
    )


@pytest.mark.parametrize(
    "crop, whole",
    [
        (Box(8, 8, 584, 384), Box(8, 8, 584, 384)),
        (Box(108, 8, 384, 384), Box(8, 8, 584, 384)),
        (Box(100, 70, 400, 260),) * 2,
    ],
    ids=["margins", "square", "a smaller sensor area"],
)
def test_only_an_aspect_ratio_is_uncropped(crop, whole):
    assert raws._without_aspect(crop, 400, 600) == whole
