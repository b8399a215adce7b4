import io
from dataclasses import replace

import fixtures as fx
import numpy as np
import pytest
import tifffile
from PIL import Image

from rawsr_jax import InputError, upscale, upscale_files
from rawsr_jax.app.photograph import Photograph
from rawsr_jax.io.writers import Canvas, write_image
from rawsr_jax.pipeline.enlarger import Enlarger, Finish

TRUTH = fx.scene(384, 512, soft=0.7)


@pytest.fixture
def raw(tmp_path):
    return fx.write_dng(tmp_path / "a.dng", fx.captured(TRUTH))


def run(raw, **options):
    (outcome,) = upscale_files(raw, model="bayes", **options)
    assert outcome.status == "done", outcome.message
    return outcome.destination


def resized(image, size, method):
    return np.dstack([Image.fromarray(image[..., c].astype("f4")).resize(size, method) for c in range(3)])


@pytest.mark.parametrize("scale", [0.25, 1])
def test_a_whole_ratio_down_is_the_mean(raw, scale):
    n, doubled = round(2 / scale), upscale(raw, model="bayes")
    mean = doubled.reshape(384 // n, n, -1, n, 3).mean((1, 3))
    assert np.abs(upscale(raw, model="bayes", scale=scale) - mean).max() <= 0.51


@pytest.mark.parametrize("scale, name", [(0.7, "0.7x"), (1.5, "1.5x"), (2.75, "2.75x"), (4, "4x")])
def test_any_size_lines_up_with_lanczos(raw, scale, name):
    result, size = run(raw, scale=scale), (round(256 * scale), round(192 * scale))
    expected = resized(upscale(raw, model="bayes") / 65535, size, Image.LANCZOS).clip(0, 1)
    assert result.name == f"a_{name}.tif" and fx.psnr(tifffile.imread(result), expected) > 39


@pytest.mark.parametrize("scale, where", [(1.5, np.s_[90:150, 150:]), (1, np.s_[60:100, 100:])])
def test_a_crop_at_any_size_has_the_full_runs_pixels(raw, scale, where):
    whole, part = (upscale(raw, model="bayes", scale=scale, crop=crop) for crop in (None, (100, 60, 156, 40)))
    np.testing.assert_array_equal(part, whole[where])


def test_the_same_size_is_the_mean_across_tiles_of_a_shifted_and_shaded_frame(tmp_path):
    photograph = Photograph(fx.write_dng(tmp_path / "a.dng", fx.captured(TRUTH)[:191, :253], fx.CELLS["BGGR"]), "bayes")
    frame = replace(photograph.raw.frame, shading=np.linspace(1, 2, 49 * 49 * 3, dtype="f4").reshape(49, 49, 3))
    doubled, same = (
        Enlarger(frame, photograph.measured, Finish(None, dtype="float32"), scale=scale, tile=72).pixels()
        for scale in (2, 1)
    )
    np.testing.assert_allclose(same, fx.halved(doubled), atol=1e-5)


def test_a_long_edge_is_met_exactly_by_the_picture_and_by_a_crop(raw):
    assert run(raw, long_edge=33).name == "a_33px.tif"
    assert upscale(raw, model="bayes", long_edge=33).shape == (25, 33, 3)
    assert upscale(raw, model="bayes", long_edge=301, crop=(201, 3, 55, 100)).shape == (301, 166, 3)
    with pytest.raises(InputError, match="more than 4 times its 256"):
        upscale(raw, model="bayes", long_edge=1025)


@pytest.mark.parametrize("scale", [1, 3])
def test_a_dng_of_any_size_develops_to_the_picture_and_keeps_highlights_full(tmp_path, scale):
    values = fx.captured(TRUTH)
    values[20:60, 20:60] = 1
    raw, lower = fx.write_dng(tmp_path / "a.dng", values), np.s_[70 * scale :]
    result = run(raw, scale=scale, format="dng")
    assert fx.psnr(fx.libraw(result)[lower], upscale(raw, model="bayes", scale=scale)[lower]) > 38
    assert (fx.read_linear(result)[0][22 * scale : 58 * scale, 22 * scale : 58 * scale] == 1).all()


@pytest.mark.parametrize("format", ["tiff", "jpeg", "png"])
def test_dpi_and_depth_are_written_even_without_metadata(raw, format):
    with Image.open(run(raw, format=format, dpi=360, depth=8, strip_metadata=True)) as image:
        np.testing.assert_allclose(np.array(image.info["dpi"], float), 360, atol=0.1)
        assert image.tile[0].args[0] != "RGB;16L" and "16" not in str(image.tile[0].args)
        assert fx.psnr(np.asarray(image), upscale(raw, model="bayes")) > (40 if format == "jpeg" else 58)


@pytest.mark.parametrize("shape, mode", [((1, 1, 3), "rgb"), ((700, 41, 3), "rgb"), ((128, 9, 1), "gray")])
@pytest.mark.parametrize("quality", [30, None])
def test_a_streamed_jpeg_decodes_as_one_that_was_encoded_whole(tmp_path, shape, mode, quality):
    pixels, whole = np.random.default_rng(0).integers(0, 256, shape, np.uint8), io.BytesIO()
    write_image(
        tmp_path / "a.jpg",
        "jpeg",
        Canvas(shape, "uint8", mode=mode, quality=quality),
        np.array_split(pixels, min(3, len(pixels))),
    )
    Image.fromarray(pixels[..., 0] if mode == "gray" else pixels).save(
        whole, "jpeg", quality=quality or 95, subsampling=0
    )
    np.testing.assert_array_equal(Image.open(tmp_path / "a.jpg"), Image.open(whole))


@pytest.mark.parametrize("stops", [-1.5, 1])
def test_exposure_scales_the_light_and_a_dng_only_asks_for_it(raw, stops):
    plain = fx.linear(upscale(raw, model="bayes") / 65535)
    shifted, unclipped = upscale(raw, model="bayes", exposure=stops), plain.max(-1) < 0.4
    assert fx.psnr(shifted[unclipped], fx.encoded(plain * 2**stops)[unclipped]) > 70
    (values, tags), (same, _) = (fx.read_linear(run(raw, format="dng", exposure=e, overwrite=True)) for e in (stops, 0))
    assert tags[50730][0] / tags[50730][1] == stops and (values == same).all()


@pytest.mark.parametrize("stops", [-0.5, 1.25])
def test_baseline_exposure_counts_where_auto_finds_no_reference(tmp_path, stops):
    values = fx.captured(TRUTH) * 0.3
    values[:30, :30] = 1
    path = fx.write_dng(tmp_path / "a.dng", values, main=[fx.rational(50730, stops, signed=True)])
    auto, none = (upscale(path, model="bayes", reference=reference) for reference in ("auto", "none"))
    assert fx.tone_psnr(none[70:], fx.encoded(fx.linear(TRUTH[70:]) * 0.3)) > 45
    assert fx.tone_psnr(auto[70:], fx.encoded(fx.linear(TRUTH[70:]) * 0.3 * 2**stops)) > 42
    assert auto[:50, :50].min() > 65400
