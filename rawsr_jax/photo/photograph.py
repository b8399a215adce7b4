"""One raw, opened with its reference and look, ready to be enlarged."""

import dataclasses
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

from rawsr_jax import ops
from rawsr_jax.engine import calibration, look
from rawsr_jax.engine.measure import measure_frame
from rawsr_jax.engine.overview import overview, render_overview, shaded
from rawsr_jax.engine.pairs import pair_up
from rawsr_jax.engine.registration import align
from rawsr_jax.engine.tiles import Enlarger, Finish
from rawsr_jax.errors import InputError
from rawsr_jax.frame import Box
from rawsr_jax.io import dng, dng_color, profiles, references
from rawsr_jax.io.images import to_integer
from rawsr_jax.io.metadata import raw_metadata
from rawsr_jax.io.profiles import SRGB, ColorSpace
from rawsr_jax.io.raws import read_raw, with_matrix
from rawsr_jax.models import Weights


class Photograph:
    """`reference` is "auto", "none" or a file. `weights` of None is the Bayesian solve. `notes` say what was used."""

    def __init__(
        self, path: Path, weights: Weights | None, reference: str | Path = "auto", *, uncropped: bool = False
    ) -> None:
        self.raw = read_raw(path, uncropped=uncropped)
        self.metadata = raw_metadata(path, self.raw.stored.preview, self.raw.stored.facts)
        self.overview = overview(self.raw.frame)
        self.look: ops.Look | None = None
        self.space = SRGB  # of the look
        self.notes: list[str] = []
        self.weights = weights if self.raw.frame.bayer_origin else None
        if not self.raw.frame.bayer_origin:
            self.notes.append(f"{self._sensor()}: Bayesian solve")
        with ThreadPoolExecutor(1) as pool:
            fitting = pool.submit(self._fit_look, path, reference)
            if not self.raw.as_shot:
                fitting.result()  # it also finds the white balance
            self.measured = measure_frame(self.raw.frame, self.overview, self.weights)
            fitting.result()
        if self.raw.stored.xyz_to_camera is None:
            found = "colours are a guess" if self.raw.xyz_to_camera is None else "one was fitted to the reference"
            self.notes.insert(0, f"no colour matrix is known for this camera: {found}")

    def region(self, crop: Box | None) -> Box:
        """The whole picture, or `crop` if that lies inside it."""
        height, width = self.raw.frame.size
        if crop and (crop.x + crop.width > width or crop.y + crop.height > height):
            raise InputError(
                f"the crop {','.join(map(str, crop))} reaches outside the picture, which is {width}x{height}"
            )
        return crop or Box(0, 0, width, height)

    def finish(self, space: ColorSpace, dtype: str) -> Finish:
        """Rendering with the look, in an output colour space."""
        finished_by_model = self.weights is not None and not self.weights.model.linear_output
        own = self.space if self.look is not None or finished_by_model else space
        conversion = None if own == space else space.matrix_from(own)
        return Finish(
            own.matrix_from(SRGB) @ self.raw.frame.matrix, own.gamma, self.look, conversion, space.gamma, dtype
        )

    def linear_finish(self) -> Finish:
        """Camera RGB, for a DNG."""
        frame, dtype = self.raw.frame, dng.sample_type(self.raw)
        if self.raw.xyz_to_camera is None:
            raise InputError("no colour matrix is known for this camera, and a DNG needs one; name a --reference")
        return (
            Finish(None, dtype=dtype)
            if frame.channels == 3
            else Finish(dng_color.STAND_IN.matrix_from(SRGB) @ frame.matrix, 1.0, dtype=dtype)
        )

    def enlarger(self, finish: Finish, strength: float = 1) -> Enlarger:
        """The engine, set up for this photograph."""
        return Enlarger(self.raw.frame, self.measured, self.weights if strength else None, finish, strength=strength)

    def preview(self, region: Box) -> np.ndarray:
        """A small (h, w, 3) uint8 sRGB picture of a region, with the look."""
        frame, shape = self.raw.frame, self.overview.shape[:2]
        rgb = self._neutral(self.space)
        rgb = rgb if self.look is None else ops.apply_look_to_image(rgb, self.look).astype(np.float32)
        x, y, width, height = (int(n * shape[1] / frame.size[1]) for n in region)
        part = rgb[min(y, len(rgb) - 1) : y + max(height, 1), x : x + max(width, 1)]
        return to_integer(part if self.space == SRGB else profiles.convert(part, self.space.icc, SRGB))

    def baseline_exposure(self) -> float:
        """The stops by which a DNG must ask to be brightened, to look as the original does."""
        neutral = self._neutral(self.space)[::4, ::4]
        pictures = [neutral] if self.look is None else [neutral, ops.apply_look_to_image(neutral, self.look)]
        middles = (float(np.median(ops.decode(picture[..., 1], self.space.gamma))) for picture in pictures)
        return dng_color.baseline_exposure(self.raw, *middles)

    def _neutral(self, space: ColorSpace) -> np.ndarray:
        frame = self.raw.frame
        return render_overview(
            shaded(frame, self.overview), frame.gains, space.matrix_from(SRGB) @ frame.matrix, space.gamma
        )

    def _fit_look(self, path: Path, reference: str | Path) -> None:
        if reference == "auto":
            for candidate in references.automatic_references(path, self.raw, self.metadata.adobe_rgb, self.notes):
                try:
                    return self._take(candidate)
                except InputError as error:
                    self.notes.append(f"passed over {candidate.name}: {error}")
        elif reference != "none":
            try:
                return self._take(references.read_reference(Path(reference)))
            except InputError as error:
                raise InputError(f"cannot use the reference {reference}: {error}") from error
        self.notes.append("neutral rendering" + ("" if self.raw.as_shot else ", daylight white balance"))

    def _take(self, reference: references.Reference) -> None:
        frame, (pixels, space, name) = self.raw.frame, reference
        if self.weights and not self.weights.model.linear_output and space != SRGB:
            pixels, space = profiles.convert(pixels, space.icc, SRGB), SRGB
        matrix = space.matrix_from(SRGB) @ frame.matrix
        pairs = pair_up(shaded(frame, self.overview), self.overview, align(self._neutral(space), pixels))
        if not self.raw.as_shot:
            frame = dataclasses.replace(frame, gains=calibration.white_balance(pairs, matrix, space.gamma, frame.gains))
            self.raw = dataclasses.replace(self.raw, frame=frame)
        if self.raw.xyz_to_camera is None and frame.channels == 3:
            fitted = calibration.camera_matrix(pairs, frame.gains, matrix, space.gamma)
            if fitted is not matrix:
                self.raw, matrix = with_matrix(self.raw, SRGB.matrix_from(space) @ fitted), fitted
        self.look, grey = look.fit_look(self._neutral(space), pairs)
        self.space = space
        self.notes.append(f"look from {name}" + (", black and white as shot" if grey else ""))

    def _sensor(self) -> str:
        frame = self.raw.frame
        if frame.cell is None:
            return "monochrome sensor" if frame.channels == 1 else "raw without a mosaic"
        return (
            "X-Trans sensor"
            if frame.period == (6, 6)
            else "four-colour sensor"
            if frame.channels == 4
            else "unusual mosaic"
        )
