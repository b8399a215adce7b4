"""`rawsr interpolate`."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import cv2
import numpy as np

from rawsr_jax.app.batch import Work
from rawsr_jax.app.naming import Job, format_of, plan_jobs
from rawsr_jax.errors import InputError
from rawsr_jax.interpolator.interpolation import check_options, interpolate
from rawsr_jax.io.files import IMAGE_SUFFIXES, RAW_SUFFIXES, whole_or_absent
from rawsr_jax.io.images import Picture, read_image, to_float, to_integer
from rawsr_jax.io.metadata import Metadata, image_metadata, xmp_sidecar
from rawsr_jax.io.png_color import as_profile
from rawsr_jax.io.profiles import SRGB
from rawsr_jax.io.writers import Canvas, check_fits, write_image
from rawsr_jax.runtime.tiler import Progress

FORMATS = ("tiff", "jpeg", "png", "webp")


@dataclass(frozen=True)
class Interpolating:
    """The `Operation` of `rawsr interpolate`. `sigma` is in levels of 0..255, whatever the depth; None is automatic."""

    scale: int = 2
    prior: str = "auto"
    sigma: float | None = None
    sampling: str = "area"
    block: int | None = None
    compress: bool = False
    strip_metadata: bool = False

    def __post_init__(self) -> None:
        check_options(self.scale, self.prior, self.sigma, self.sampling, self.block)

    @property
    def settings(self) -> str:
        return repr(self)

    def plan(self, inputs: Sequence[Path], output: Path | None, format: str | None) -> list[Job]:
        """The jobs. A result has its input's format unless another is named."""
        return plan_jobs(
            inputs,
            output,
            suffixes=IMAGE_SUFFIXES,
            tag=f"_interpolated_{self.scale}x",
            formats=FORMATS,
            format=format,
            default_format=lambda source: format_of(source) or "tiff",
        )

    def reads(self, job: Job) -> list[Path]:
        return [job.source, *xmp_sidecar(job.source)]

    def writes(self, job: Job) -> list[Path]:
        return [job.destination]

    def prepare(self, job: Job, stamp: str) -> Work:
        if job.source.suffix.lower() in RAW_SUFFIXES:
            raise InputError("it is a raw file; use `rawsr upscale`")
        picture = _for_format(read_image(job.source), job.format)
        (height, width, channels), dtype = picture.pixels.shape, picture.pixels.dtype
        canvas = Canvas(
            (height * self.scale, width * self.scale, channels),
            dtype.name,
            stamp,
            picture.icc,
            Metadata() if self.strip_metadata else image_metadata(job.source),
            picture.mode,
            picture.alpha,
            picture.premultiplied,
            self.compress,
            picture.color_chunks,
        )
        check_fits(canvas, job.format)
        level = (np.iinfo(dtype).max if dtype.kind == "u" else 1) / 255

        def run(progress: Progress) -> str:
            options = {"prior": self.prior, "sampling": self.sampling, "block": self.block}
            noise = "auto" if self.sigma is None else self.sigma * level
            result = interpolate(_colors(picture), self.scale, noise=noise, **options)  # type: ignore[arg-type]
            pixels = result.image
            if picture.alpha:
                alpha = interpolate(picture.pixels[..., -1:], self.scale, noise=0, **options).image  # type: ignore[arg-type]
                pixels = np.concatenate([pixels, alpha.clip(0, 1) if dtype.kind == "f" else alpha], -1)
            progress(1)
            with whole_or_absent(job.destination) as partial:
                write_image(partial, job.format, canvas, [pixels])
            return (
                f"{canvas.shape[1]}x{canvas.shape[0]}; prior: {result.prior}; noise: {result.noise / level:.2f} levels"
            )

        return Work(canvas.nbytes // (4 if job.format == "jpeg" else 1), run)


def _colors(picture: Picture) -> np.ndarray:
    """Any colour may lie under full transparency. The nearest visible one replaces it, so that none bleeds out."""
    if not picture.alpha:
        return picture.pixels
    colors, hidden = picture.pixels[..., :-1], picture.pixels[..., -1] == 0
    if picture.premultiplied or hidden.all() or not hidden.any():
        return colors
    nearest = cv2.distanceTransformWithLabels(hidden.astype(np.uint8), cv2.DIST_L2, 3, labelType=cv2.DIST_LABEL_PIXEL)[
        1
    ]
    return colors[~hidden][nearest - 1]


def _for_format(picture: Picture, format: str) -> Picture:
    """A TIFF holds everything. The others have less depth and no premultiplied alpha, and WebP has no grey."""
    if format != "png" and picture.color_chunks:
        picture = replace(picture, icc=as_profile(picture.color_chunks, picture.icc, picture.mode == "gray"))
    if format == "tiff":
        return picture
    pixels, depth = picture.pixels, np.uint16 if format == "png" and picture.pixels.dtype != np.uint8 else np.uint8
    mode, icc = picture.mode, picture.icc
    if picture.premultiplied:
        pixels = to_float(pixels)
        pixels[..., :-1] /= np.maximum(pixels[..., -1:], 1e-6)
    if format == "webp" and mode == "gray":
        rgb = Picture(pixels, mode, picture.alpha, icc).rgb()
        pixels, mode, icc = np.concatenate([rgb, to_float(pixels[..., 1:])], -1), "rgb", icc and SRGB.icc
    pixels = pixels if pixels.dtype == depth else to_integer(to_float(pixels), depth)
    return replace(picture, pixels=pixels, mode=mode, icc=icc, premultiplied=False)
