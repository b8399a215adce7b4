"""One raw, opened with its reference and look, ready to be enlarged."""

import functools
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import numpy as np

from rawsr_jax import ops
from rawsr_jax.distortion import Distortion
from rawsr_jax.errors import InputError
from rawsr_jax.frame import Box, Frame
from rawsr_jax.io import dng, dng_color, profiles, references
from rawsr_jax.io.images import to_integer
from rawsr_jax.io.metadata import raw_metadata
from rawsr_jax.io.profiles import SRGB, ColorSpace
from rawsr_jax.io.raws import read_raw, with_matrix
from rawsr_jax.look import calibration
from rawsr_jax.look.distortion import reference_distortion
from rawsr_jax.look.fit import fit_look
from rawsr_jax.look.pairs import pair_up, without_overlays
from rawsr_jax.look.registration import align, realign
from rawsr_jax.measure.measurements import measure_frame
from rawsr_jax.measure.overview import overview, render_overview, shaded
from rawsr_jax.models.choice import Model, weights_for
from rawsr_jax.pipeline.controls import Controls
from rawsr_jax.pipeline.enlarger import Enlarger, Finish, compile_ahead
from rawsr_jax.pipeline.straighten import straightened


class Photograph:
    """`reference` is "auto", "none" or a file. `notes` say what was used.

    If it is told the `controls` and `live` that its `enlarger` will be given, that is ready sooner.
    """

    def __init__(
        self,
        path: Path,
        model: Model,
        reference: str | Path = "auto",
        *,
        uncropped: bool = False,
        controls: Controls | None = None,
        live: bool = False,
    ) -> None:
        self.raw = read_raw(path, uncropped=uncropped)
        weights = weights_for(model, self.raw.frame.sampling)
        if controls:
            compile_ahead(self.raw.frame, weights, controls, live=live)
        self.metadata = raw_metadata(path, self.raw.stored.preview, self.raw.stored.facts)
        self.overview = overview(self.raw.frame)
        self.look: ops.Look | None = None
        self.space = SRGB  # of the look
        self.found_distortion: Distortion | None = None  # in the reference, where the file states none
        self._stated_distortion = dng.stated_distortion(self.raw)
        self._stops = 0.0  # the file's own, where there is no look to follow
        self.linear_output = weights is None or weights.model.linear_output
        self.notes = [] if weights or model == "bayes" else [f"{self.raw.frame.sampling.title}: Bayesian solve"]
        with ThreadPoolExecutor(1) as pool:
            fitting = pool.submit(self._fit_look, path, reference)
            if not self.raw.as_shot:
                fitting.result()  # it also finds the white balance
            self.measured = measure_frame(self.raw.frame, self.overview, weights)
            fitting.result()
        if self.raw.stored.xyz_to_camera is None:
            found = "colours are a guess" if self.raw.xyz_to_camera is None else "one was fitted to the reference"
            self.notes.insert(0, f"no colour matrix is known for this camera: {found}")

    @functools.cached_property
    def distortion(self) -> Distortion | None:
        """What straightens it with no empty corner: the file's own correction, else the reference's."""
        stated = self._stated_distortion
        return stated.zoomed(min(stated.widest_field(), 1)) if stated else self.found_distortion

    def distortion_note(self, straighten: bool) -> str:
        """What becomes of `distortion`, in words."""
        if not straighten:
            return "distortion kept"
        if self.distortion is None:
            return "not straightened"
        source = "the reference" if self.found_distortion else "its DNG opcode"
        return f"straightened by up to {self.distortion.amount():.1f} pixels, from {source}"

    def region(self, crop: Box | None) -> Box:
        """The whole picture, or `crop` if that lies inside it."""
        height, width = self.raw.frame.size
        if crop and (crop.x + crop.width > width or crop.y + crop.height > height):
            raise InputError(
                f"the crop {','.join(map(str, crop))} reaches outside the picture, which is {width}x{height}"
            )
        return crop or Box(0, 0, width, height)

    def finish(self, space: ColorSpace, dtype: str, exposure: float = 0) -> Finish:
        """Rendering with the look, in an output colour space."""
        own = self.space if self.look is not None or not self.linear_output else space
        conversion, matrix = (
            None if own == space else space.matrix_from(own),
            own.matrix_from(SRGB) @ self.raw.frame.matrix,
        )
        return Finish(matrix, own.gamma, self.look, conversion, space.gamma, dtype, exposure)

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

    def enlarger(
        self,
        finish: Finish,
        controls: Controls | None = None,
        scale: float = 2,
        *,
        straighten: bool = False,
        live: bool = False,
    ) -> Enlarger:
        """The pipeline, set up for this photograph."""
        distortion = self.distortion if straighten else None
        return Enlarger(
            self.frame_for(finish), self.measured, finish, controls, scale=scale, distortion=distortion, live=live
        )

    def frame_for(self, finish: Finish | None = None) -> Frame:
        """A picture has the brightness that the file asks for. Linear values keep the raw's scale."""
        frame = self.raw.frame
        return frame if finish and finish.linear else replace(frame, shading=frame.shading * np.float32(2**self._stops))

    def preview(self, region: Box, exposure: float = 0, *, straighten: bool = False) -> np.ndarray:
        """A small (h, w, 3) uint8 sRGB picture of a region, with the look."""
        frame, (rows, columns) = self.frame_for(), self.overview.shape[:2]
        rgb = self._neutral(frame, self.space, exposure)
        rgb = rgb if self.look is None else ops.apply_look_to_image(rgb, self.look).astype(np.float32)
        if straighten and self.distortion:
            rgb = straightened(rgb, self.distortion)
        x, y, width, height = (int(n * columns / frame.size[1]) for n in region)
        part = rgb[Box(min(x, columns - 1), min(y, rows - 1), max(width, 1), max(height, 1)).slices]
        return to_integer(part if self.space == SRGB else profiles.convert(part, self.space.icc, SRGB))

    def baseline_exposure(self) -> float:
        """The stops by which a DNG must ask to be brightened, to look as the original does."""
        if self.look is None or self.raw.stored.tags:
            return dng_color.baseline_exposure(self.raw)
        neutral = self._neutral(self.raw.frame, self.space)[::4, ::4]
        pictures = (neutral, ops.apply_look_to_image(neutral, self.look))
        middles = (float(np.median(ops.decode(picture[..., 1], self.space.gamma))) for picture in pictures)
        return dng_color.baseline_exposure(self.raw, *middles)

    def _neutral(self, frame: Frame, space: ColorSpace, exposure: float = 0) -> np.ndarray:
        values = shaded(frame, self.overview)
        if exposure:
            values = np.minimum(values, frame.top / frame.gains.astype(np.float32)) * np.float32(2**exposure)
        return render_overview(values, frame.gains, space.matrix_from(SRGB) @ frame.matrix, space.gamma)

    def _fit_look(self, path: Path, reference: str | Path) -> None:
        if reference == "auto":
            for candidate in references.automatic_references(path, self.raw, self.metadata.adobe_rgb, self.notes):
                try:
                    return self._take(candidate)
                except InputError as error:
                    self.notes.append(f"passed over {candidate.name}: {error}")
            self._stops = dng_color.stated_exposure(self.raw)
        elif reference != "none":
            try:
                return self._take(references.read_reference(Path(reference)))
            except InputError as error:
                raise InputError(f"cannot use the reference {reference}: {error}") from error
        brightness = f" at its BaselineExposure of {self._stops:+.2f}" if self._stops else ""
        self.notes.append(f"neutral rendering{brightness}" + ("" if self.raw.as_shot else ", daylight white balance"))

    def _take(self, reference: references.Reference) -> None:
        frame, (pixels, space, name) = self.raw.frame, reference
        if not self.linear_output and space != SRGB:
            pixels, space = profiles.convert(pixels, space.icc, SRGB), SRGB
        matrix = space.matrix_from(SRGB) @ frame.matrix
        neutral = self._neutral(frame, space)
        alignment = align(neutral, pixels)
        pairs = pair_up(shaded(frame, self.overview), self.overview, alignment)
        if not self.raw.as_shot:
            frame = replace(frame, gains=calibration.white_balance(pairs, matrix, space.gamma, frame.gains))
            self.raw = replace(self.raw, frame=frame)
        if self.raw.xyz_to_camera is None and frame.channels == 3:
            fitted = calibration.camera_matrix(pairs, frame.gains, matrix, space.gamma)
            if fitted is not matrix:
                self.raw, matrix = with_matrix(self.raw, SRGB.matrix_from(space) @ fitted), fitted
        if not self.raw.as_shot or self.raw.stored.xyz_to_camera is None:
            neutral = self._neutral(self.raw.frame, space)
        pairs = without_overlays(pairs, neutral)
        (self.look, grey), self.space = fit_look(neutral, pairs), space
        if self._stated_distortion is None and reference_distortion(alignment, frame.size):
            # A frame's own straight edges pull the fit, so it must hold without them.
            self.found_distortion = reference_distortion(realign(neutral, alignment, pairs.inside), frame.size)
        self.notes.append(f"look from {name}" + (", black and white as shot" if grey else ""))
