"""The raws that the page was given, and their pictures. The page names a raw by its number, never by a path."""

import contextlib
import functools
import threading
from pathlib import Path

import numpy as np
from PIL import Image

from rawsr_jax.app import compare
from rawsr_jax.app.options import Options
from rawsr_jax.app.photograph import Photograph
from rawsr_jax.app.upscaling import Upscaling
from rawsr_jax.errors import InputError
from rawsr_jax.frame import Box
from rawsr_jax.io.images import to_integer
from rawsr_jax.io.libraw import read_preview
from rawsr_jax.io.raws import read_raw
from rawsr_jax.io.references import preview_picture
from rawsr_jax.io.results import camera_jpegs
from rawsr_jax.measure.overview import overview, render_overview, shaded
from rawsr_jax.pipeline.controls import Controls

_THUMBNAIL = 192  # pixels along the longer side
_OPEN = 2  # photographs that stay in memory, so that going back to the last one is quick


class Card:
    """A raw, or a folder of them."""

    def __init__(self, source: Path, output: Path | None, model: str) -> None:
        upscaling = Upscaling(Options(model))
        self.source, self.output, self.model_name, self.model = source, output, model, upscaling.model
        self.files = [job.source for job in upscaling.plan([source], output, None)]
        if self.files == [source] and not source.is_file():
            raise InputError(f"{source} holds no raw file" if source.exists() else f"there is no file {source}")
        self._opened, self._lock = functools.lru_cache(_OPEN)(self._open), threading.Lock()

    def name(self, number: int) -> str:
        """Its path within the folder."""
        return str(self.files[number].relative_to(self.source if self.source.is_dir() else self.source.parent))

    def photograph(self, number: int) -> Photograph:
        """It is opened anew if it or its JPEG has changed."""
        path = self.files[number]
        with self._lock:
            return self._opened(path, tuple(file.stat().st_mtime_ns for file in (path, *camera_jpegs(path))))

    def thumbnail(self, number: int) -> Image.Image:
        """From the camera's preview if there is one, which takes no unpacking."""
        path, rgb = self.files[number], None
        preview, orientation = read_preview(path.read_bytes())
        with contextlib.suppress(InputError):
            rgb = None if preview is None else preview_picture(preview, orientation, _THUMBNAIL).rgb()
        if rgb is None:
            frame = read_raw(path).frame
            rgb = render_overview(shaded(frame, overview(frame)), frame.gains, frame.matrix)
        image = Image.fromarray(to_integer(rgb))
        image.thumbnail((_THUMBNAIL, _THUMBNAIL))
        return image

    def whole(self, number: int, options: Options) -> tuple[np.ndarray, list[str]]:
        """The whole picture, small; and what is done to it."""
        photograph, auto = self.photograph(number), options.distortion == "auto"
        pixels = photograph.preview(photograph.region(None), options.exposure, straighten=auto)
        return pixels, [*photograph.notes, photograph.distortion_note(auto)]

    def detail(
        self, number: int, options: Options, centre: tuple[float, float], size: tuple[int, int], *, before: bool
    ) -> tuple[np.ndarray, Box, tuple[int, ...]]:
        """Up to (height, width) of the result's pixels around fractions of it; their box; and the result's size."""
        photograph = self.photograph(number)
        scale = options.scale_for(photograph.region(None))
        if before:
            enlarger = compare.converter(photograph, options, scale, live=True)[1]
        else:
            enlarger = compare.restorer(photograph, options, scale, live=True)
        sides = np.minimum(size, enlarger.size)
        corner = np.clip(np.floor(np.multiply(centre, enlarger.size) - sides / 2 + 0.5), 0, enlarger.size - sides)
        box = Box(*corner[::-1].astype(int).tolist(), *sides[::-1].tolist())
        return enlarger.pixels_in(box), box, enlarger.size

    def _open(self, path: Path, changed: tuple[int, ...]) -> Photograph:
        return Photograph(path, self.model, controls=Controls(), live=True)
