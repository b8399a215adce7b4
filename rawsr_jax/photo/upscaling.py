"""`rawsr upscale` and `rawsr_jax.upscale`."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from rawsr_jax.errors import UsageError
from rawsr_jax.frame import Box
from rawsr_jax.io import dng, dng_color
from rawsr_jax.io.files import RAW_SUFFIXES, whole_or_absent
from rawsr_jax.io.metadata import Metadata, xmp_sidecar
from rawsr_jax.io.profiles import COLOR_SPACES, SRGB
from rawsr_jax.io.results import camera_jpegs
from rawsr_jax.io.writers import Canvas, check_fits, write_image
from rawsr_jax.models import Weights, load_weights
from rawsr_jax.photo import compare
from rawsr_jax.photo.batch import Outcome, Progress, Work, run_batch
from rawsr_jax.photo.naming import Job, plan_jobs
from rawsr_jax.photo.photograph import Photograph

PathLike = str | os.PathLike[str]
FORMATS = ("tiff", "jpeg", "png", "dng")


@dataclass(frozen=True)
class Options:
    """The options of `rawsr upscale`, under the same names."""

    model: PathLike = "fast"
    reference: PathLike = "auto"
    strength: float = 1.0
    crop: tuple[int, int, int, int] | None = None
    color_space: str | None = None
    compare: bool = False
    compress: bool = False
    strip_metadata: bool = False

    def __post_init__(self) -> None:
        if not 0 <= self.strength <= 1:
            raise UsageError(f"the strength must be from 0 to 1, not {self.strength}")
        if self.color_space not in (None, *COLOR_SPACES):
            raise UsageError(f"the colour space must be one of {', '.join(COLOR_SPACES)}, not {self.color_space!r}")
        if self.crop is not None and (len(self.crop) != 4 or min(self.crop[:2]) < 0 or min(self.crop[2:]) < 1):
            raise UsageError("the crop must be X,Y,W,H, with X and Y from 0 and W and H from 1")
        if self.reference_file and not self.reference_file.is_file():
            raise UsageError(f"the reference must be auto, none or a file, and there is no file {self.reference}")

    @property
    def reference_file(self) -> Path | None:
        """The reference, if the user named one."""
        return None if self.reference in ("auto", "none") else Path(self.reference)

    @property
    def box(self) -> Box | None:
        """The crop."""
        return Box(*map(int, self.crop)) if self.crop else None


def upscale(
    path: PathLike,
    *,
    model: PathLike = "fast",
    reference: PathLike = "auto",
    strength: float = 1.0,
    crop: tuple[int, int, int, int] | None = None,
    color_space: str = "srgb",
) -> np.ndarray:
    """A raw file at twice the size, as upright (2H, 2W, 3) uint16 in `color_space`. Raises `InputError`."""
    options = Options(model, reference, strength, crop, color_space)
    photograph = Photograph(Path(path), open_model(model), options.reference_file or str(reference))
    finish = photograph.finish(COLOR_SPACES[color_space], "uint16")
    return photograph.enlarger(finish, strength).pixels(photograph.region(options.box))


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


def open_model(model: PathLike) -> Weights | None:
    """Weights by name or path; None for `bayes`."""
    return None if model == "bayes" else load_weights(os.fspath(model))


class Upscaling:
    """The `Operation` of `rawsr upscale`."""

    def __init__(self, options: Options) -> None:
        self.options, self.weights = options, open_model(options.model)
        model = self.weights.digest() if self.weights else "bayes"
        reference = "file" if options.reference_file else options.reference
        chosen = (float(options.strength), options.box, options.color_space, options.compress, options.strip_metadata)
        self.settings = repr(("upscale", model, reference, *chosen))

    def plan(self, inputs: Sequence[Path], output: Path | None, format: str | None) -> list[Job]:
        """The jobs, once the options are known to suit them."""
        options = self.options
        tag = "_2x" + (f"_crop_{'_'.join(map(str, options.box))}" if options.box else "")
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
        if any(job.format == "dng" for job in jobs):
            if options.color_space:
                raise UsageError("a DNG holds the camera's own RGB, so it takes no colour space")
            if self.weights and not self.weights.model.linear_output:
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
        options, linear = self.options, job.format == "dng"
        reference = options.reference_file or str(options.reference)
        photograph = Photograph(job.source, self.weights, reference, uncropped=linear and not options.crop)
        region, notes = photograph.region(options.box), photograph.notes
        space = COLOR_SPACES[options.color_space] if options.color_space else photograph.space
        dtype = "uint8" if job.format == "jpeg" else "uint16"
        finish = photograph.linear_finish() if linear else photograph.finish(space, dtype)
        metadata = Metadata() if options.strip_metadata else photograph.metadata
        shape = (2 * region.height, 2 * region.width, 3)
        canvas = Canvas(shape, finish.dtype, stamp, None if linear else space.icc, metadata, compress=options.compress)
        check_fits(canvas, job.format)
        enlarger = photograph.enlarger(finish, options.strength)

        def run(progress: Progress) -> str:
            with whole_or_absent(job.destination) as partial:
                bands = enlarger.bands(region, progress)
                if linear:
                    lens, lost = dng.lens_opcodes(photograph.raw, region)
                    notes[-1] = f"camera RGB; its thumbnail has the {notes[-1]}"
                    notes.extend(lost + dng.size_notes(canvas))
                    raw, stops = photograph.raw, photograph.baseline_exposure()
                    tags = dng_color.color_tags(raw, photograph.metadata, stops, stripped=options.strip_metadata)
                    tags += dng_color.placed_tags(raw, region)
                    dng.write_dng(partial, canvas, bands, photograph.preview(region), tags, lens)
                else:
                    write_image(partial, job.format, canvas, bands)
            if options.compare:
                part = compare.detailed_region(photograph, region)
                after = photograph.enlarger(photograph.finish(SRGB, "uint8"), options.strength).pixels(part)
                compare.write_sheet(
                    self.writes(job)[1], [[compare.before(photograph, part), ("After: rawsr", after)]], stamp
                )
            return "; ".join([f"{shape[1]}x{shape[0]} {'linear' if linear else space.title}", *notes])

        return Work(canvas.nbytes // (4 if job.format == "jpeg" else 1), run)
