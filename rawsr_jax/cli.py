"""The `rawsr` command. Each subcommand imports what it needs when it runs, so that `--help` is quick."""

import os
import sys
from pathlib import Path
from typing import Annotated, Literal

import typer

from rawsr_jax import __version__, terminal
from rawsr_jax.errors import UsageError

app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False)

Inputs = Annotated[list[Path], typer.Argument(metavar="INPUT...", help="Files, or folders with their subfolders.")]
Output = Annotated[Path | None, typer.Option("--output", "-o", help="A file or a folder. Default: beside each input.")]
Compress = Annotated[bool, typer.Option("--compress", help="Lossless compression for TIFF and DNG.")]
Strip = Annotated[bool, typer.Option("--strip-metadata", help="Keep only the colour profile; location goes too.")]
Overwrite = Annotated[bool, typer.Option("--overwrite", help="Replace existing results.")]
Quiet = Annotated[bool, typer.Option("--quiet", "-q", help="Print only errors.")]


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"rawsr-jax {__version__}")
        raise typer.Exit


@app.callback()
def rawsr(
    version: Annotated[bool, typer.Option("--version", callback=_print_version, help="Print the version.")] = False,
) -> None:
    """Super-resolution from camera raw files."""


@app.command()
def upscale(
    inputs: Inputs,
    output: Output = None,
    format: Annotated[Literal["tiff", "jpeg", "png", "dng"] | None, typer.Option(help="Default: 16-bit TIFF.")] = None,
    model: Annotated[str, typer.Option(help="fast, bayes, or a weights file.")] = "fast",
    reference: Annotated[str, typer.Option(help="Where the look comes from: auto, none, or an image file.")] = "auto",
    strength: Annotated[float, typer.Option(help="From 0, the Bayesian result, to 1, the full network.")] = 1.0,
    crop: Annotated[
        str | None, typer.Option(metavar="X,Y,W,H", help="Only this region, in upright input pixels.")
    ] = None,
    compare: Annotated[bool, typer.Option("--compare", help="Also write a before-and-after picture at 100%.")] = False,
    color_space: Annotated[
        Literal["srgb", "p3", "adobe", "prophoto"] | None, typer.Option(help="Default: the reference's, else sRGB.")
    ] = None,
    compress: Compress = False,
    strip_metadata: Strip = False,
    overwrite: Overwrite = False,
    quiet: Quiet = False,
) -> None:
    """Make a sharper image of twice the size from each raw, in the camera's own colours."""
    with terminal.plain_errors():
        box = None if crop is None else _parse_crop(crop)
        from rawsr_jax.photo.upscaling import Options, Upscaling

        operation = Upscaling(Options(model, reference, strength, box, color_space, compare, compress, strip_metadata))
        terminal.run_jobs(operation.plan(inputs, output, format), operation, overwrite, quiet)


@app.command()
def interpolate(
    inputs: Inputs,
    output: Output = None,
    scale: Annotated[int, typer.Option(help="A whole ratio, 1 to 16.")] = 2,
    prior: Annotated[Literal["auto", "markov", "gaussian"], typer.Option(help="auto fits one to each image.")] = "auto",
    noise: Annotated[str, typer.Option(metavar="auto|SIGMA", help="Standard deviation, in levels of 0..255.")] = "auto",
    sampling: Annotated[Literal["area", "point"], typer.Option(help="How the input's pixels were taken.")] = "area",
    block: Annotated[int | None, typer.Option(help="Solve separate blocks of this size, as the paper does.")] = None,
    format: Annotated[Literal["tiff", "jpeg", "png", "webp"] | None, typer.Option(help="Default: the input's.")] = None,
    compress: Compress = False,
    strip_metadata: Strip = False,
    overwrite: Overwrite = False,
    quiet: Quiet = False,
) -> None:
    """Enlarge ordinary images with the Bayesian interpolator."""
    with terminal.plain_errors():
        try:
            sigma = None if noise == "auto" else float(noise)
        except ValueError:
            raise UsageError(f"--noise takes auto or a number, not {noise!r}") from None
        from rawsr_jax.photo.interpolating import Interpolating

        operation = Interpolating(scale, prior, sigma, sampling, block, compress, strip_metadata)
        terminal.run_jobs(operation.plan(inputs, output, format), operation, overwrite, quiet)


@app.command()
def demo(output: Annotated[Path, typer.Option("--output", "-o", help="A folder.")] = Path("rawsr-demo")) -> None:
    """Simulate a raw from a bundled photograph, upscale it, and write a scored side-by-side picture."""
    with terminal.plain_errors():
        from rawsr_jax.photo.demo import run_demo

        for line in run_demo(output):
            terminal.say(line)


@app.command()
def evaluate(
    dataset: Annotated[
        str, typer.Argument(help="blind, non_blind, a build's folder, or real raws (a file or folder).")
    ],
    model: Annotated[list[str] | None, typer.Option(help="A name or a weights file; repeat it. Default: fast.")] = None,
    data_dir: Annotated[str, typer.Option("--data-dir", "--data_dir", help="Default: TFDS's usual folder.")] = "",
    output: Annotated[Path, typer.Option("--output", "-o", help="A folder for the results.")] = Path("evaluation"),
) -> None:
    """Score models and bicubic on a built test split, or compare them by eye on real raws."""
    with terminal.plain_errors():
        from rawsr_jax.photo.evaluation import run_evaluation

        if not run_evaluation(dataset, model or ["fast"], data_dir, output, terminal.say):
            raise typer.Exit(1)


def _parse_crop(text: str) -> tuple[int, int, int, int]:
    try:
        x, y, width, height = map(int, text.split(","))
    except ValueError:
        raise UsageError(f"--crop takes four whole numbers, X,Y,W,H, not {text!r}") from None
    return x, y, width, height


def main() -> None:
    """The entry point."""
    terminal.set_up_process()
    try:
        app()
    except SystemExit as end:  # every file is closed by now, and taking JAX down in order only wastes time
        sys.stdout.flush()
        os._exit(int(end.code or 0))
