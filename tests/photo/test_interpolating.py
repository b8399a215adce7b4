import fixtures as fx
import imagecodecs
import numpy as np
import pytest
import tifffile
from PIL import Image

from rawsr_jax.io.profiles import COLOR_SPACES
from rawsr_jax.photo.batch import run_batch
from rawsr_jax.photo.interpolating import Interpolating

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
