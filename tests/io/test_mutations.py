"""Damage to any byte that our own parsers read gives a result or an `InputError`, and nothing else."""

import contextlib
import struct

import fixtures as fx
import numpy as np
import pytest
from PIL import Image, PngImagePlugin

from rawsr_jax import InputError
from rawsr_jax.frame import Box
from rawsr_jax.io import dng, dng_color, references
from rawsr_jax.io.images import read_image
from rawsr_jax.io.metadata import image_metadata, raw_metadata
from rawsr_jax.io.png_color import as_profile
from rawsr_jax.io.raws import read_raw
from rawsr_jax.io.results import read_stamp
from rawsr_jax.io.writers import Canvas, write_image
from rawsr_jax.measure.overview import overview

PIXELS = np.zeros((8, 8, 3), "u2")


def raw_file(folder):
    gain = (9, struct.pack(">10I4dI4f", 0, 0, 24, 32, 0, 1, 1, 1, 2, 2, 1, 1, 0, 0, 1, 1, 2, 1, 2))
    warp = (1, struct.pack(">I8d", 1, 1, 0.1, 0, 0, 0, 0, 0.5, 0.5))
    table = struct.pack("<2I4dI7f", 1, 1, 1, 1, 0, 0, 2, 0.3, 0.3, 0.3, 0, 0, 3, 1)
    tags = [fx.opcode_list(51009, gain), fx.opcode_list(51022, warp), (52525, 7, len(table), table)]
    tags += [fx.rational(51125, [0, 0, 1, 0.5]), (50719, "I", 2, (2, 2)), (50720, "I", 2, (28, 20))]
    main = [fx.rational(50730, [0.5], signed=True), fx.rational(50736, [18, 55, 4, 5]), (315, "s", 0, "Someone")]
    return fx.write_dng(folder / "a.dng", fx.sensed(fx.scene(24, 32)), preview=fx.scene(6, 8), main=main, tags=tags)


def use_raw(path):
    raw = read_raw(path)
    metadata, region = raw_metadata(path, raw.stored.preview, raw.stored.facts), Box(0, 0, *raw.frame.size[::-1])
    assert np.isfinite(overview(raw.frame)).all()
    list(references.automatic_references(path, raw, False, []))
    tags = dng_color.color_tags(raw, metadata, dng_color.baseline_exposure(raw, 0.1), stripped=False)
    tags += dng_color.placed_tags(raw, region)
    canvas = Canvas(PIXELS.shape, "uint16", metadata=metadata)
    lens = dng.lens_opcodes(raw, region, dng.stated_distortion(raw))[0]
    dng.write_dng(path.with_name("result.dng"), canvas, [PIXELS], PIXELS.astype("u1"), tags, lens)


def image_file(folder, suffix):
    exif, info = Image.Exif(), PngImagePlugin.PngInfo()
    exif.update({271: "Maker", 274: 6, 282: 300, 34665: {33437: 4.0, 42036: "Lens"}, 34853: {1: "N"}})
    info.add(b"gAMA", (45455).to_bytes(4))
    return fx.save(folder / f"a.{suffix}", fx.scene(16, 16), exif=exif, pnginfo=info, dpi=(300, 300))


def use_image(path):
    picture = read_image(path)
    as_profile(picture.color_chunks, picture.icc, False)
    for format in ("tiff", "png"):
        write_image(
            path.with_name("result"), format, Canvas(PIXELS.shape, "uint16", metadata=image_metadata(path)), [PIXELS]
        )


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("suffix", ["dng", "jpg", "png"])
def test_a_damaged_file_is_used_or_refused(tmp_path, suffix):
    path, use = (raw_file(tmp_path), use_raw) if suffix == "dng" else (image_file(tmp_path, suffix), use_image)
    whole, rng = path.read_bytes(), np.random.default_rng(0)
    use(path)
    for _ in range(400):
        damaged = bytearray(whole)
        for place in rng.integers(len(whole) - 24 * 32 * 2 if suffix == "dng" else 400, size=2):
            damaged[place] = rng.choice([0, 1, 2, 5, 12, 127, 255, rng.integers(256)])
        path.write_bytes(damaged)
        assert read_stamp(path) is None
        with contextlib.suppress(InputError):
            use(path)
