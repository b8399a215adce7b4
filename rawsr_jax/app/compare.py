"""Labelled side-by-side pictures."""

from collections.abc import Sequence
from pathlib import Path

import cv2
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike
from PIL import Image, ImageDraw, ImageFont

from rawsr_jax import ops
from rawsr_jax.app.options import Options
from rawsr_jax.app.photograph import Photograph
from rawsr_jax.frame import Box
from rawsr_jax.io.files import whole_or_absent
from rawsr_jax.io.profiles import SRGB
from rawsr_jax.io.writers import Canvas, write_image
from rawsr_jax.models import Weights
from rawsr_jax.models.plain import AhdLanczos, Plain
from rawsr_jax.models.weights import solved_weights
from rawsr_jax.pipeline.enlarger import Enlarger
from rawsr_jax.sampling import RGGB

Panel = tuple[str, np.ndarray]
"""A label, and (H, W, 3) uint8 sRGB."""

SIDE = 640  # pixels of a panel
_LABEL, _GAP = 26, 6


def detailed_region(photograph: Photograph, within: Box, side: int) -> Box:
    """The busiest square of `within` that is small enough to be seen at 100%."""
    width, height = min(side, within.width), min(side, within.height)
    busy = np.abs(cv2.Laplacian(photograph.preview(within)[..., 1].astype(np.float32), -1))
    zoom = busy.shape[1] / within.width
    busy = cv2.boxFilter(
        busy, -1, (max(round(width * zoom), 1), max(round(height * zoom), 1)), borderType=cv2.BORDER_CONSTANT
    )
    y, x = np.unravel_index(busy.argmax(), busy.shape)
    left, top = np.clip(
        [x / zoom - width / 2, y / zoom - height / 2], 0, [within.width - width, within.height - height]
    )
    return Box(within.x + int(left), within.y + int(top), width, height)


def converter(photograph: Photograph, options: Options, scale: float, *, live: bool = False) -> tuple[str, Enlarger]:
    """What a plain raw converter makes of it, with the same look, size and lines; and the name of its method."""
    frame, finish = photograph.frame_for(), photograph.finish(SRGB, "uint8", options.exposure)
    if frame.sampling.cell == RGGB:
        name, weights = "AHD and Lanczos", Weights(AhdLanczos(), {})
    else:
        name, weights = "plain enlargement", solved_weights(Plain(frame.sampling.cell, frame.channels))
    measured = photograph.measured._replace(fringes=0 * photograph.measured.fringes, weights=weights)
    distortion = photograph.distortion if options.distortion == "auto" else None
    return name, Enlarger(frame, measured, finish, scale=scale, distortion=distortion, live=live)


def restorer(photograph: Photograph, options: Options, scale: float, *, live: bool = False) -> Enlarger:
    """The result, in 8-bit sRGB."""
    finish, straighten = photograph.finish(SRGB, "uint8", options.exposure), options.distortion == "auto"
    return photograph.enlarger(finish, options.controls(), scale, straighten=straighten, live=live)


def before_and_after(photograph: Photograph, region: Box, options: Options, scale: float = 2) -> list[Panel]:
    """A region from `converter` and from `restorer`."""
    name, before = converter(photograph, options, scale)
    return [
        (f"Before: {name}", before.pixels(region)),
        ("After: rawsr", restorer(photograph, options, scale).pixels(region)),
    ]


@jax.jit
def scores(image: ArrayLike, truth: ArrayLike) -> tuple[Array, Array]:
    """PSNR and SSIM."""
    image, truth = jnp.asarray(image), jnp.asarray(truth)
    return ops.psnr(image, truth), ops.ssim(image, truth)


def score_label(image: np.ndarray, truth: np.ndarray) -> str:
    """Both scores, in words."""
    return "{:.2f} dB, SSIM {:.3f}".format(*scores(image, truth))


def write_sheet(path: Path, rows: Sequence[Sequence[Panel]], stamp: str = "") -> None:
    """A PNG of rows of panels at 100%, each under its label."""
    font = ImageFont.load_default(15)
    width = max(max(pixels.shape[1], int(font.getlength(label)) + 8) for row in rows for label, pixels in row) + _GAP
    heights = [max(len(pixels) for _, pixels in row) + _LABEL for row in rows]
    sheet = Image.new("RGB", (width * max(map(len, rows)) - _GAP, sum(heights)), (24, 24, 24))
    for row, top in zip(rows, np.cumsum([0, *heights]).tolist()):
        for column, (label, pixels) in enumerate(row):
            ImageDraw.Draw(sheet).text((column * width + 4, top + _LABEL // 2), label, "white", font, anchor="lm")
            sheet.paste(Image.fromarray(pixels), (column * width, top + _LABEL))
    with whole_or_absent(path) as partial:
        write_image(
            partial, "png", Canvas((sheet.height, sheet.width, 3), "uint8", stamp, SRGB.icc), [np.asarray(sheet)]
        )
