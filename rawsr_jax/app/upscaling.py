"""`rawsr upscale` and `rawsr_jax.upscale`."""

import contextlib
import os
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from rawsr_jax.app import compare
from rawsr_jax.app.batch import Outcome, Work, run_batch
from rawsr_jax.app.naming import Job, plan_jobs
from rawsr_jax.app.options import FORMATS, Options, PathLike
from rawsr_jax.app.photograph import Photograph
from rawsr_jax.errors import InputError, UsageError
from rawsr_jax.frame import Box
from rawsr_jax.io import dng, dng_color
from rawsr_jax.io.files import RAW_SUFFIXES, whole_or_absent
from rawsr_jax.io.metadata import Metadata, xmp_sidecar
from rawsr_jax.io.profiles import COLOR_SPACES, SRGB
from rawsr_jax.io.results import camera_jpegs
from rawsr_jax.io.writers import Canvas, check_fits, write_image
from rawsr_jax.models import Weights
from rawsr_jax.models.choice import Model, model_digest, open_model
from rawsr_jax.pipeline.enlarger import Finish
from rawsr_jax.runtime.tiler import Progress


def upscale(
    path: PathLike | BinaryIO,
    *,
    model: Model = "fast",
    reference: PathLike = "auto",
    scale: float | None = None,
    long_edge: int | None = None,
    strength: float = 1.0,
    denoise: float = 1.0,
    exposure: float = 0.0,
    distortion: str = "auto",
    crop: tuple[int, int, int, int] | None = None,
    color_space: str = "srgb",
    linear: bool = False,
) -> np.ndarray:
    """A raw, named or open, as upright (H, W, 3) uint16 in `color_space`. It is twice the size unless told otherwise.

    `linear` gives float32 in proportion to the light, with that space's primaries and no look. Raises `InputError`.
    """
    options = Options(model, reference, scale, long_edge, strength, denoise, exposure, distortion, crop, color_space)
    controls = options.controls()
    with _as_path(path) as file:
        photograph = Photograph(file, open_model(model), options.reference_file or str(reference), controls=controls)
    space, region = COLOR_SPACES[color_space], photograph.region(options.box)
    finish = photograph.finish(space, "uint16", exposure)
    if linear:
        if not photograph.linear_output:
            raise UsageError("this model's output is not linear")
        finish = Finish(space.matrix_from(SRGB) @ photograph.raw.frame.matrix, 1.0, dtype="float32", exposure=exposure)
    enlarger = photograph.enlarger(finish, controls, options.scale_for(region), straighten=distortion == "auto")
    return enlarger.pixels(region)


def upscale_files(
    inputs: PathLike | Sequence[PathLike],
    output: PathLike | None = None,
    *,
    format: str | None = None,
    overwrite: bool = False,
    **options: Any,
) -> list[Outcome]:
    """All that `rawsr upscale` does. `options` are the fields of `Options`. A bad file fails in its `Outcome`."""
    upscaling = Upscaling(Options(**options))
    paths = [Path(inputs)] if isinstance(inputs, str | os.PathLike) else [Path(path) for path in inputs]
    return run_batch(upscaling.plan(paths, Path(output) if output else None, format), upscaling, overwrite=overwrite)


class Upscaling:
    """The `Operation` of `rawsr upscale`."""

    def __init__(self, options: Options) -> None:
        self.options, self.model = options, open_model(options.model)
        reference = "file" if options.reference_file else options.reference
        numbers = {name: float(getattr(options, name)) for name in ("strength", "denoise", "exposure")}
        same = {"model": model_digest(self.model), "reference": reference, "crop": options.box, "compare": False}
        self.settings = repr(vars(options) | numbers | same | {"scale": float(options.scale or 2)})

    def plan(self, inputs: Sequence[Path], output: Path | None, format: str | None) -> list[Job]:
        """The jobs, once the options are known to suit them."""
        options = self.options
        tag = f"_{options.size_tag}" + (f"_crop_{'_'.join(map(str, options.box))}" if options.box else "")
        jobs = plan_jobs(
            inputs,
            output,
            suffixes=RAW_SUFFIXES,
            tag=tag,
            formats=FORMATS,
            format=format,
            default_format=lambda _: "tiff",
        )
        if options.reference_file and len(jobs) > 1:
            raise UsageError("a reference file shows one photograph, but there are several inputs")
        for chosen in {job.format for job in jobs}:
            options.check_format(chosen)
            if chosen == "dng" and isinstance(self.model, Weights) and not self.model.model.linear_output:
                raise UsageError("this model's output is not linear, so it cannot be written as a DNG")
        return jobs

    def reads(self, job: Job) -> list[Path]:
        beside = camera_jpegs(job.source) if self.options.reference == "auto" else []
        named = [self.options.reference_file] if self.options.reference_file else []
        return [job.source, *beside, *named, *xmp_sidecar(job.source)]

    def writes(self, job: Job) -> list[Path]:
        comparison = job.destination.with_name(f"{job.destination.stem}_{job.format}_compare.png")
        return [job.destination, comparison] if self.options.compare else [job.destination]

    def prepare(self, job: Job, stamp: str) -> Work:
        options, linear, auto = self.options, job.format == "dng", self.options.distortion == "auto"
        reference, controls = options.reference_file or str(options.reference), options.controls()
        uncropped = linear and not options.crop
        photograph = Photograph(job.source, self.model, reference, uncropped=uncropped, controls=controls)
        shown, space = photograph.region(options.box), COLOR_SPACES.get(options.color_space or "", photograph.space)
        if linear:
            region, finish = _as_recorded(photograph, shown) if auto else shown, photograph.linear_finish()
        else:
            region, finish = shown, photograph.finish(space, options.sample_type(job.format), options.exposure)
        scale = options.scale_for(region)
        enlarger = photograph.enlarger(finish, controls, scale, straighten=auto and not linear)
        box, metadata = enlarger.box(region), Metadata() if options.strip_metadata else photograph.metadata
        canvas = Canvas((box.height, box.width, 3), finish.dtype, stamp, None if linear else space.icc)
        canvas = replace(
            canvas, metadata=metadata.with_dpi(options.dpi), compress=options.compress, quality=options.quality
        )
        check_fits(canvas, job.format)

        def run(progress: Progress) -> str:
            with whole_or_absent(job.destination) as partial:
                bands = enlarger.bands(region, progress)
                if linear:
                    notes = self._write_dng(partial, photograph, region, canvas, bands)
                else:
                    write_image(partial, job.format, canvas, bands)
                    notes = [*photograph.notes, photograph.distortion_note(auto)]
            if options.compare:
                part = compare.detailed_region(photograph, shown, round(compare.SIDE / scale))
                compare.write_sheet(
                    self.writes(job)[1], [compare.before_and_after(photograph, part, options, scale)], stamp
                )
            return "; ".join([f"{box.width}x{box.height} {'linear' if linear else space.title}", *notes])

        return Work(canvas.nbytes // (4 if job.format == "jpeg" else 1), run)

    def _write_dng(
        self, path: Path, photograph: Photograph, region: Box, canvas: Canvas, bands: Iterator[np.ndarray]
    ) -> list[str]:
        options, raw, auto = self.options, photograph.raw, self.options.distortion == "auto"
        lens, lens_notes = dng.lens_opcodes(raw, region, photograph.found_distortion if auto else None)
        stops = photograph.baseline_exposure() + options.exposure
        tags = dng_color.color_tags(raw, photograph.metadata, stops, stripped=options.strip_metadata)
        thumbnail = photograph.preview(region, options.exposure, straighten=auto and bool(lens))
        dng.write_dng(path, canvas, bands, thumbnail, tags + dng_color.placed_tags(raw, region), lens)
        *first, look = photograph.notes
        return [*first, f"camera RGB; its thumbnail has the {look}", *lens_notes, *dng.size_notes(canvas)]


def _as_recorded(photograph: Photograph, region: Box) -> Box:
    """A DNG's warp needs the lens's centre in view. A crop without it moves to where its subject was recorded."""
    lens, corner, sides = photograph.distortion, np.array(region[1::-1]), np.array(region[:1:-1])
    if lens is None or (np.abs(np.multiply(lens.centre, lens.size) - corner - sides / 2) <= sides / 2).all():
        return region
    middle = np.multiply(lens.source(*(corner + sides / 2) / lens.size), lens.size)
    y, x = np.clip(np.rint(middle - sides / 2), 0, lens.size - sides).astype(int).tolist()
    return region._replace(x=x, y=y)


@contextlib.contextmanager
def _as_path(source: PathLike | BinaryIO) -> Iterator[Path]:
    """An open file is copied to a folder of its own, since the readers map files, and look beside them."""
    if isinstance(source, str | os.PathLike):
        yield Path(source)
        return
    if not hasattr(source, "read") or not isinstance(source.read(0), bytes):
        raise InputError("a raw is a path, or a file that is open in binary mode; `restore` takes arrays")
    with tempfile.TemporaryDirectory() as folder:
        with Path(folder, "raw").open("wb") as copy:
            shutil.copyfileobj(source, copy)
        yield Path(folder, "raw")
