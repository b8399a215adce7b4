import fixtures as fx
import imagecodecs
import numpy as np
import pytest
import tifffile
from PIL import Image, ImageDraw, ImageFont, PngImagePlugin

from rawsr_jax.app.batch import run_batch
from rawsr_jax.app.interpolating import Interpolating
from rawsr_jax.io.images import read_image
from rawsr_jax.io.profiles import COLOR_SPACES

SCENE = fx.scene(37, 45)
IMAGE = Image.fromarray(fx.as_uint8(SCENE))


def run(path, format=None, **options):
    operation = Interpolating(**{"sigma": 0, **options})
    return run_batch(operation.plan([path], None, format), operation)[0]


@pytest.mark.parametrize(
    "mode, suffix, kept",
    [
        ("L", "png", "L"), ("LA", "png", "LA"), ("1", "png", "L"), ("P", "png", "RGB"), ("RGBA", "png", "RGBA"),
        ("L", "jpg", "L"), ("RGB", "jpg", "RGB"), ("CMYK", "jpg", "CMYK"), ("RGB", "webp", "RGB"),
        ("1", "tif", "L"), ("P", "tif", "RGB"), ("CMYK", "tif", "CMYK"), ("RGBA", "tif", "RGBA"), ("LA", "tif", "LA"),
    ],
)  # fmt: skip
def test_the_images_that_people_have(tmp_path, mode, suffix, kept):
    path = tmp_path / f"a.{suffix}"
    (IMAGE.convert(mode, dither=Image.Dither.NONE)).save(path)
    outcome = run(path)
    result = Image.open(outcome.destination)
    assert (outcome.destination.name, result.mode, result.size) == (f"a_interpolated_2x.{suffix}", kept, (90, 74))
    assert fx.psnr(fx.halved(np.asarray(result)) / 255, np.asarray(Image.open(path).convert(kept))) > (
        22 if mode == "1" else 38
    )
    assert run(tmp_path).status == "skipped"


@pytest.mark.parametrize("dtype, suffix", [("uint16", "png"), ("uint16", "tif"), ("float32", "tif")])
def test_depth_is_kept(tmp_path, dtype, suffix):
    values = ((0.3 + 0.3 * SCENE) * (65535 if dtype == "uint16" else 50)).astype(dtype)
    path = tmp_path / f"a.{suffix}"
    if suffix == "png":
        path.write_bytes(imagecodecs.png_encode(values))
    else:
        tifffile.imwrite(path, np.moveaxis(values, -1, 0), photometric="rgb", planarconfig="separate", byteorder=">")
    result = imagecodecs.imread(run(path).destination)
    assert result.dtype == dtype
    np.testing.assert_allclose(fx.halved(result.astype(float)), values, rtol=1e-4)


@pytest.mark.parametrize("suffix", ["png", "jpg", "tif", "webp"])
def test_profile_and_metadata_are_kept_and_orientation_applied(tmp_path, suffix):
    exif, icc = Image.Exif(), COLOR_SPACES["p3"].icc
    exif[274], exif[315], exif[34853] = 6, "Studio", {1: "N"}
    exif.load(exif.tobytes())
    options = {"jpg": {"quality": 100, "subsampling": 0}, "webp": {"lossless": True}}.get(suffix, {})
    IMAGE.save(tmp_path / f"a.{suffix}", exif=exif, icc_profile=icc, **options)
    result = Image.open(run(tmp_path / f"a.{suffix}").destination)
    found = result.getexif()
    assert (found[274], found[315], found.get_ifd(34853)[1], result.info["icc_profile"]) == (1, "Studio", "N", icc)
    assert fx.psnr(fx.halved(np.asarray(result)) / 255, np.rot90(SCENE, -1)) > 28


def test_hidden_colors_do_not_bleed_out_from_under_transparency(tmp_path):
    pixels = np.zeros((20, 20, 4), np.uint8) + np.uint8([0, 255, 0, 0])
    pixels[5:15, 5:15] = [200, 0, 0, 255]
    Image.fromarray(pixels).save(tmp_path / "a.png")
    result = np.asarray(Image.open(run(tmp_path / "a.png").destination))
    assert (result[result[..., 3] > 0][:, :3] == [200, 0, 0]).all() and result[0, 0, 3] == 0
    assert "cannot hold its alpha" in run(tmp_path / "a.png", "jpeg").message


def test_the_command_says_what_it_chose_and_names_bad_files(tmp_path, rawsr):
    IMAGE.save(tmp_path / "a.png")
    IMAGE.resize((1, 1)).save(tmp_path / "dot.png")
    (tmp_path / "cut.png").write_bytes((tmp_path / "a.png").read_bytes()[:900])
    IMAGE.save(tmp_path / "moving.png", save_all=True, append_images=[IMAGE.rotate(9)])
    IMAGE.save(tmp_path / "pages.tif", save_all=True, append_images=[IMAGE])
    result = rawsr("interpolate", ".", "-o", "out", "--noise", "0")
    assert result.returncode == 1 and "90x74; prior: power law" in result.stderr and "(2x2;" in result.stderr
    assert all(
        cause in result.stderr for cause in ("truncated", "animation", "several pages", "2 done, 0 skipped, 3 failed")
    )
    assert rawsr("interpolate", "a.png", "--noise", "much").returncode == 2


def busy_images():
    rng, text = np.random.default_rng(0), Image.new("L", (256, 192), 230)
    for top in range(0, 192, 10):
        ImageDraw.Draw(text).text(
            (0, top), "".join(rng.choice(list("abcdefgh 012"), 80)), 40, ImageFont.load_default(9)
        )
    photograph = Image.fromarray(fx.as_uint8(fx.scene()))
    dithered = photograph.quantize(palette=photograph.quantize(8))
    return [text, Image.fromarray(rng.integers(0, 2, (64, 64), "u1") * 255), photograph.convert("1"), dithered]


@pytest.mark.parametrize("number", range(4), ids=["text", "code", "halftone", "dithered palette"])
def test_content_is_not_taken_for_noise(tmp_path, number):
    busy_images()[number].save(tmp_path / "a.png")
    assert float(run(tmp_path / "a.png", sigma=None).message.split()[-2]) < 1.5


def png_with(path, **chunks):
    info = PngImagePlugin.PngInfo()
    for name, data in chunks.items():
        info.add(name.encode(), data)
    Image.new("RGB", (16, 16), (128, 100, 60)).save(path, pnginfo=info)
    return path


@pytest.mark.parametrize("name, data", [("gAMA", (100_000).to_bytes(4)), ("cICP", bytes([1, 8, 0, 1]))])
def test_a_pngs_own_colour_space_is_kept_or_becomes_a_profile(tmp_path, name, data):
    path = png_with(tmp_path / "a.png", **{name: data})
    assert name.encode() + data in run(path).destination.read_bytes()
    shown = read_image(run(path, "tiff").destination).rgb()[8, 8]
    np.testing.assert_allclose(shown, fx.encoded(np.array([128, 100, 60]) / 255), atol=0.005)


def test_hdr_colour_is_kept_in_a_png_and_refused_elsewhere(tmp_path):
    path = png_with(tmp_path / "a.png", cICP=bytes([9, 16, 0, 1]))
    assert b"cICP\x09\x10" in run(path).destination.read_bytes() and "HDR" in run(path, "jpeg").message


@pytest.mark.parametrize("suffix", ["jpg", "tif"])
def test_iptcs_copyright_is_kept(tmp_path, suffix):
    record, path = b"\x1c\x02\x74\x00\x0bCC BY 4.0 X", tmp_path / f"a.{suffix}"
    if suffix == "tif":
        tifffile.imwrite(path, np.asarray(IMAGE), extratags=[(33723, 7, len(record), record)])
    else:
        segment = b"Photoshop 3.0\x008BIM\x04\x04\0\0" + len(record).to_bytes(4) + record
        IMAGE.save(path, extra=b"\xff\xed" + (len(segment) + 2).to_bytes(2) + segment)
    assert Image.open(run(path).destination).getexif()[33432] == "CC BY 4.0 X"
