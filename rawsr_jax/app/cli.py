"""The `rawsr` command. Each subcommand imports what it needs when it runs, so that `--help` is quick."""

import contextlib
import os
import sys
import threading
from pathlib import Path
from typing import Annotated, Literal

import typer

from rawsr_jax import __version__
from rawsr_jax.app import terminal
from rawsr_jax.errors import UsageError

app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False)

Inputs = Annotated[list[Path], typer.Argument(metavar="INPUT...", help="Files, or folders with their subfolders.")]
Output = Annotated[Path | None, typer.Option("--output", "-o", help="A file or a folder. Default: beside each input.")]
Compress = Annotated[bool, typer.Option("--compress", help="Lossless compression for TIFF and DNG.")]
Strip = Annotated[bool, typer.Option("--strip-metadata", help="Keep only the colour profile; location goes too.")]
Overwrite = Annotated[bool, typer.Option("--overwrite", help="Replace existing results.")]
ModelName = Annotated[str, typer.Option(help="fast, bayes, dual, or a weights file.")]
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
    scale: Annotated[float | None, typer.Option(help="From 0.25 to 4. Default: 2.")] = None,
    long_edge: Annotated[int | None, typer.Option(metavar="PIXELS", help="A size in place of --scale.")] = None,
    strength: Annotated[float, typer.Option(help="Blur undone: 0 none, 1 as measured, 2 twice that.")] = 1.0,
    denoise: Annotated[float, typer.Option(help="Noise removed, 0 to 1. Under 1, fine grain comes back.")] = 1.0,
    exposure: Annotated[float, typer.Option(metavar="EV", help="Stops brighter, or darker if negative.")] = 0.0,
    distortion: Annotated[
        Literal["auto", "keep"], typer.Option(help="auto straightens the lines that the camera does.")
    ] = "auto",
    model: ModelName = "fast",
    reference: Annotated[str, typer.Option(help="Where the look comes from: auto, none, or an image file.")] = "auto",
    crop: Annotated[
        str | None, typer.Option(metavar="X,Y,W,H", help="Only this region, in upright, straightened input pixels.")
    ] = None,
    compare: Annotated[bool, typer.Option("--compare", help="Also write a before-and-after picture at 100%.")] = False,
    color_space: Annotated[
        Literal["srgb", "p3", "adobe", "prophoto"] | None, typer.Option(help="Default: the reference's, else sRGB.")
    ] = None,
    depth: Annotated[int | None, typer.Option(metavar="8|16", help="Bits in a TIFF or a PNG. Default: 16.")] = None,
    quality: Annotated[int | None, typer.Option(help="Of a JPEG, 1 to 100. Default: 95.")] = None,
    dpi: Annotated[int | None, typer.Option(help="The print resolution to record. No pixel changes.")] = None,
    compress: Compress = False,
    strip_metadata: Strip = False,
    overwrite: Overwrite = False,
    quiet: Quiet = False,
) -> None:
    """Make a sharper, cleaner image of any size from each raw, in the camera's own colours."""
    with terminal.plain_errors():
        box = None if crop is None else _parse_crop(crop)
        from rawsr_jax.app.options import Options
        from rawsr_jax.app.upscaling import Upscaling

        picture = (model, reference, scale, long_edge, strength, denoise, exposure, distortion, box, color_space)
        operation = Upscaling(Options(*picture, depth, quality, dpi, compare, compress, strip_metadata))
        terminal.run_jobs(operation.plan(inputs, output, format), operation, overwrite, quiet)


@app.command()
def view(
    source: Annotated[Path, typer.Argument(metavar="FILE|FOLDER", help="A raw, or a folder with its subfolders.")],
    output: Output = None,
    model: ModelName = "fast",
    port: Annotated[int, typer.Option(min=0, max=65_535, help="Default: any free one.", show_default=False)] = 0,
    browser: Annotated[bool, typer.Option(help="Open the page, or only print its address.")] = True,
) -> None:
    """Try the settings at 100% on a page in the browser, and export from there."""
    with terminal.plain_errors():
        import webbrowser

        from rawsr_jax.app.view.card import Card
        from rawsr_jax.app.view.server import Viewer

        viewer = Viewer(Card(source, output, model), port)
        print(viewer.url, flush=True)
        terminal.say("The page is at that address until you press Ctrl-C.")
        terminal.start_up_is_over()
        if browser:  # a browser in the terminal would not return
            threading.Thread(target=webbrowser.open, args=(viewer.url,), daemon=True).start()
        with contextlib.suppress(KeyboardInterrupt):
            viewer.serve()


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
        from rawsr_jax.app.interpolating import Interpolating

        operation = Interpolating(scale, prior, sigma, sampling, block, compress, strip_metadata)
        terminal.run_jobs(operation.plan(inputs, output, format), operation, overwrite, quiet)


@app.command()
def demo(output: Annotated[Path, typer.Option("--output", "-o", help="A folder.")] = Path("rawsr-demo")) -> None:
    """Simulate a raw from a bundled photograph, upscale it, and write a scored side-by-side picture."""
    with terminal.plain_errors():
        from rawsr_jax.app.demo import run_demo

        for line in run_demo(output):
            terminal.say(line)


@app.command()
def evaluate(
    dataset: Annotated[
        str, typer.Argument(help="blind, non_blind, a build's folder, or photographs or real raws (a file or folder).")
    ],
    model: Annotated[list[str] | None, typer.Option(help="A name or a weights file; repeat it. Default: fast.")] = None,
    pictures: Annotated[
        list[Path] | None, typer.Option(metavar="FOLDER", help="Another method's results for the cases; repeat it.")
    ] = None,
    conditions: Annotated[
        str | None, typer.Option(help="How photographs are captured: blind (the default), non_blind or real.")
    ] = None,
    save_cases: Annotated[
        bool, typer.Option("--save-cases", help="Write each case's DNG, reference and truth.")
    ] = False,
    per_image: Annotated[bool, typer.Option("--per-image", help="Print each image's scores too.")] = False,
    data_dir: Annotated[str, typer.Option("--data-dir", "--data_dir", help="Default: TFDS's usual folder.")] = "",
    output: Annotated[Path, typer.Option("--output", "-o", help="A folder for the results.")] = Path("evaluation"),
) -> None:
    """Score models and bicubic on a test split or on photographs, or compare them by eye on real raws."""
    with terminal.plain_errors():
        from rawsr_jax.app.evaluation import Evaluation

        arguments = (dataset, model or ["fast"], pictures or [], conditions, data_dir, output, save_cases, per_image)
        if not Evaluation(*arguments).run(terminal.say):
            raise typer.Exit(1)


def _parse_crop(text: str) -> tuple[int, int, int, int]:
    try:
        x, y, width, height = map(int, text.split(","))
    except ValueError:
        raise UsageError(f"--crop takes four whole numbers, X,Y,W,H, not {text!r}") from None
    return x, y, width, height


def main() -> None:
    """Run the command line, and end the process."""
    terminal.set_up_process()
    try:
        app()
    except SystemExit as end:  # every file is closed by now, and taking JAX down in order only wastes time
        sys.stdout.flush()
        os._exit(int(end.code or 0))
