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
from rawsr_jax.engine.tiles import Enlarger
from rawsr_jax.frame import Box
from rawsr_jax.io.files import whole_or_absent
from rawsr_jax.io.profiles import SRGB
from rawsr_jax.io.writers import Canvas, write_image
from rawsr_jax.models import Weights
from rawsr_jax.models.plain import AhdLanczos
from rawsr_jax.photo.photograph import Photograph

Panel = tuple[str, np.ndarray]
"""A label, and (H, W, 3) uint8 sRGB."""

_SIDE = 320  # raw pixels
_LABEL, _GAP = 26, 6


def detailed_region(photograph: Photograph, within: Box, side: int = _SIDE) -> Box:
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


def before(photograph: Photograph, region: Box) -> Panel:
    """A region as a raw converter would enlarge it, with the same look."""
    frame, finish = photograph.raw.frame, photograph.finish(SRGB, "uint8")
    if frame.bayer_origin:
        measured = photograph.measured._replace(fringes=0 * photograph.measured.fringes)
        return "Before: AHD and Lanczos", Enlarger(frame, measured, Weights(AhdLanczos(), {}), finish).pixels(region)
    pixels = photograph.enlarger(finish).pixels(region)
    small = cv2.resize(pixels, (region.width, region.height), interpolation=cv2.INTER_AREA)
    return "Before: original size and Lanczos", cv2.resize(small, pixels.shape[1::-1], interpolation=cv2.INTER_LANCZOS4)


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
