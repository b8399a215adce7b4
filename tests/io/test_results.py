"""What is written: each format, its metadata, and the linear DNG. Outside programs check it, if installed."""

import json
import shutil
import struct
import subprocess

import fixtures as fx
import imagecodecs
import numpy as np
import pytest
import tifffile
from PIL import Image
from PIL.TiffImagePlugin import IFDRational

from rawsr_jax import upscale, upscale_files
from rawsr_jax.frame import Box
from rawsr_jax.io import opcodes, writers
from rawsr_jax.io.images import upright
from rawsr_jax.io.metadata import raw_metadata
from rawsr_jax.io.raws import read_raw

TRUTH = fx.scene(288, 384, soft=1.0)
VALUES = fx.captured(TRUTH)
XMP = """<x:xmpmeta xmlns:x="adobe:ns:meta/"><rdf:RDF xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#">
<rdf:Description xmlns:xmp="http://ns.adobe.com/xap/1.0/" xmlns:dc="http://purl.org/dc/elements/1.1/"
 xmlns:crs="http://ns.adobe.com/camera-raw-settings/1.0/" xmp:Rating="4" crs:Exposure2012="+2">
<dc:title><rdf:Alt><rdf:li xml:lang="x-default">Fish &amp; &lt;chips&gt; à 写真</rdf:li></rdf:Alt></dc:title>
<dc:subject><rdf:Bag><rdf:li>sea</rdf:li><rdf:li>sky</rdf:li></rdf:Bag></dc:subject>
</rdf:Description></rdf:RDF></x:xmpmeta>"""
KEPT = {
    "Make": "Testcam", "Model": "T1", "Artist": "Café studio", "Copyright": "CC0", "LensModel": "50mm", "ISO": 200,
    "DateTimeOriginal": "2020:01:02 03:04:05", "ExposureTime": 0.004, "ExposureCompensation": -0.5, "GPSLatitude": 51.5,
    "Rating": 4, "Title": "Fish & <chips> à 写真", "Subject": ["sea", "sky"], "Orientation": 1,
}  # fmt: skip


def needs(program):
    return pytest.mark.skipif(not shutil.which(program), reason=f"{program} is not installed")


def exiftool(path, *options):
    return json.loads(subprocess.run(["exiftool", "-j", "-n", *options, path], capture_output=True).stdout)[0]


@pytest.fixture
def raw(tmp_path):
    return fx.write_dng(tmp_path / "a.dng", VALUES)


@pytest.fixture
def tagged(tmp_path):
    path = fx.write_dng(tmp_path / "a.dng", VALUES, orientation=6)
    written = [f"-EXIF:{key}={value}" for key, value in list(KEPT.items())[2:10]]
    subprocess.run(["exiftool", "-q", "-n", "-overwrite_original", *written, "-GPSLatitudeRef=N", path], check=True)
    path.with_suffix(".xmp").write_text(XMP, "utf-8")
    return path


def made(path, **options):
    (outcome,) = upscale_files(path, model="bayes", overwrite=True, **options)
    assert outcome.status == "done", outcome.message
    return outcome.destination


def test_every_format_holds_the_same_picture_and_a_profile(raw):
    expected = upscale(raw, model="bayes")
    assert len(np.unique(expected % 257)) > 250
    np.testing.assert_array_equal(tifffile.imread(made(raw)), expected)
    np.testing.assert_array_equal(tifffile.imread(made(raw, compress=True)), expected)
    np.testing.assert_array_equal(imagecodecs.png_decode(made(raw, format="png").read_bytes()), expected)
    assert fx.psnr(np.asarray(Image.open(made(raw, format="jpeg"))), expected) > 42
    assert all(Image.open(path).info["icc_profile"][36:40] == b"acsp" for path in raw.parent.glob("a_2x.*"))


@needs("exiftool")
@pytest.mark.parametrize("format", ["tiff", "jpeg", "png", "dng", "bigtiff"])
def test_metadata_is_kept_or_stripped(tagged, format, monkeypatch):
    if format == "bigtiff":
        monkeypatch.setattr(writers, "BIG_TIFF_BYTES", 1000)
    path = made(tagged, format=format.removeprefix("big"))
    found = exiftool(path)
    if format == "bigtiff":  # ExifTool names a BigTIFF's GPS tags from the wrong table
        with tifffile.TiffFile(path) as tiff:
            assert tiff.pages.first.tags["GPSTag"].value["GPSLatitude"] == (51, 1, 30, 1, 0, 1)
        found["GPSLatitude"] = 51.5
    assert {key: found.get(key) for key in KEPT} == KEPT and "Exposure2012" not in found
    assert found.get("ExifImageWidth", 288) == 288 and (found["FileType"] == "BTF") == (format == "bigtiff")
    path = made(tagged, format=format.removeprefix("big"), strip_metadata=True)
    found = exiftool(path)
    assert not found.keys() & KEPT.keys() - {"Orientation"} and (format == "dng" or "ProfileClass" in found)


@pytest.mark.parametrize("name, encoding", [("a.xmp", "utf-8-sig"), ("a.dng.xmp", "utf-16"), ("a.XMP", "utf-8")])
def test_sidecars_are_read_as_editors_save_them(raw, name, encoding):
    raw.with_name(name).write_text(XMP, encoding, newline="\r\n")
    assert "Fish &amp; &lt;chips&gt; à 写真".encode() in Image.open(made(raw, format="jpeg")).info["xmp"]
    raw.with_name(name).write_text(XMP[:200], encoding)
    assert f"{name} is not valid XML" in upscale_files(raw, model="bayes")[0].message


@pytest.mark.parametrize("container", ["cr3", "orf", "preview"])
def test_exif_is_found_in_other_containers(raw, container):
    exif, inner = Image.Exif(), Image.Exif()
    exif.endian, exif[272], inner[33437] = "<", "R1", IFDRational(4)
    exif[34665] = dict(inner)
    block, facts = exif.tobytes()[6:], {}
    boxes = b"\0\0\0\x18ftypcrx CMT1" + block + b"CMT2" + inner.tobytes()[6:]
    raw.write_bytes({"cr3": boxes, "orf": b"IIRO" + block[4:], "preview": b"FUJIFILM"}[container])
    preview = fx.save(raw.with_suffix(".jpg"), TRUTH, exif=exif).read_bytes() if container == "preview" else None
    found = raw_metadata(raw, preview, facts)
    assert found.text(272) == "R1" and found.exif[33437][1] == 4


@pytest.mark.parametrize("compress", [False, True])
def test_libraw_develops_the_dng_as_the_neutral_tiff(raw, compress):
    developed, neutral = fx.libraw(made(raw, format="dng", compress=compress)), upscale(raw, model="bayes")
    assert fx.psnr(developed, neutral) > 55 and abs(fx.psnr(developed, TRUTH) - fx.psnr(neutral, TRUTH)) < 0.05


def test_the_dng_keeps_highlight_headroom_and_its_color_tags(tmp_path):
    second = [fx.rational(50722, np.eye(3), signed=True), (50779, "H", 1, 17), fx.rational(50730, [0.5], signed=True)]
    source = fx.write_dng(tmp_path / "a.dng", np.full((64, 64, 3), [0.9, 1.0, 0.8]), main=second)
    with tifffile.TiffFile(made(source, format="dng")) as ours, tifffile.TiffFile(source) as theirs:
        first, image = ours.pages.first, ours.pages.first.pages[0].aspage()
        np.testing.assert_allclose(image.asarray()[64, 64] / 65535, [0.9, 1, 0.8], atol=1e-3)
        for code in (50708, 50721, 50722, 50728, 50778, 50779):
            assert first.tags[code].value == theirs.pages.first.tags[code].value
        assert first.tags[50730].value == (1, 2)
        assert (first.subfiletype, image.tags[254].value, image.photometric, image.compression) == (1, 0, 34892, 1)


@pytest.mark.parametrize("compress", [False, True])
def test_the_dng_has_no_extra_samples_which_adobes_reader_refuses(raw, compress):
    with tifffile.TiffFile(made(raw, format="dng", compress=compress)) as tiff:
        image = tiff.pages.first.pages[0].aspage()
        assert image.samplesperpixel == 3 and 338 not in image.tags


@needs("exiftool")
@pytest.mark.parametrize("compress", [False, True])
def test_exiftool_validates_the_dng(tagged, compress):
    assert exiftool(made(tagged, format="dng", compress=compress), "-validate", "-warning", "-a")["Validate"] == "0 0 0"


@pytest.mark.parametrize("program", [pytest.param(p, marks=needs(p)) for p in ("rawtherapee-cli", "darktable-cli")])
def test_editors_show_the_dng_as_they_show_the_original(tmp_path, program):
    def develop(path):
        out = path.with_suffix(".jpg")
        arguments = ["-q", "-o", out, "-Y", "-c", path]
        if program == "darktable-cli":
            arguments = [path, out, "--core", "--configdir", tmp_path / "config", "--cachedir", tmp_path / "cache"]
            arguments += [
                "--conf",
                "plugins/darkroom/workflow=none",
            ]  # its default tone mapping differs for linear raws
        subprocess.run([program, *arguments], check=True, capture_output=True)
        return np.asarray(Image.open(out).resize((24, 18), Image.BOX))

    raw = fx.write_dng(tmp_path / "a.dng", fx.sensed(fx.scene(600, 800)))
    ours, theirs = develop(made(raw, format="dng", compress=True)), develop(raw)
    assert fx.psnr(ours, theirs) > 33 and theirs.std() > 30


@pytest.mark.parametrize("orientation", range(1, 9))
def test_a_moved_warp_moves_each_pixel_as_before(orientation):
    def displacement(data, height, width):
        *radial, t0, t1, cx, cy = struct.unpack(">8d", data[4:])
        unit = np.hypot(max(cx, 1 - cx) * width, max(cy, 1 - cy) * height)
        dy, dx = (np.mgrid[:height, :width] + 0.5 - [[[cy * height]], [[cx * width]]]) / unit
        r2 = dx * dx + dy * dy
        gain = np.polyval(radial[::-1], r2) - 1
        x, y = (
            dx * gain + 2 * t0 * dx * dy + t1 * (r2 + 2 * dx * dx),
            dy * gain + 2 * t1 * dx * dy + t0 * (r2 + 2 * dy * dy),
        )
        return np.hypot(x, y) * unit

    old = opcodes.Opcode(3, 1, 0, 0, struct.pack(">I8d", 1, 0.98, 0.05, -0.02, 0.01, 0.02, -0.01, 0.45, 0.52))
    new = opcodes.move_opcode(old, (60, 80), orientation, Box(4, 7, 45, 50))
    np.testing.assert_allclose(
        displacement(new.data, 50, 45), upright(displacement(old.data, 60, 80), orientation)[7:57, 4:49]
    )


def test_a_dngs_warp_does_not_correct_fringes_a_second_time(tmp_path):
    red, green, blue = ([scale, 0.05, 0, 0, 0, 0] for scale in (0.981, 0.98, 0.979))
    warp = (1, struct.pack(">I20d", 3, *red, *green, *blue, 0.5, 0.5))
    path = fx.write_dng(tmp_path / "a.dng", VALUES, tags=[fx.opcode_list(51022, warp)])
    (kept,) = read_raw(made(path, format="dng")).unapplied
    assert struct.unpack(">I20d", kept.data) == (3, *green * 3, 0.5, 0.5)


def test_applied_opcodes_are_dropped_and_lost_ones_reported(tmp_path):
    gain = (9, struct.pack(">10I4dIf", 0, 0, 144, 192, 0, 1, 1, 1, 1, 1, 1, 1, 0, 0, 1, 1.1))
    vignette, warp = (
        (3, struct.pack(">7d", 0.3, 0, 0, 0, 0, 0.5, 0.5)),
        (1, struct.pack(">I8d", 1, 1, 0.1, 0, 0, 0, 0, 0.5, 0.5)),
    )
    lists = [fx.opcode_list(51009, gain), fx.opcode_list(51022, vignette, warp, (14, b""))]
    (outcome,) = upscale_files(fx.write_dng(tmp_path / "a.dng", VALUES, tags=lists), format="dng", model="bayes")
    assert [op.data for op in read_raw(outcome.destination).stored.opcodes] == [warp[1]]
    assert "opcodes 14 could not be kept" in outcome.message
