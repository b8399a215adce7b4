"""`rawsr demo`. Its photograph is NASA's portrait of Eileen Collins, which is in the public domain."""

from collections.abc import Iterator
from pathlib import Path

import jax
import numpy as np
from jax import Array

from rawsr_jax import ops
from rawsr_jax.app import compare
from rawsr_jax.app.options import Options
from rawsr_jax.app.photograph import Photograph
from rawsr_jax.app.upscaling import upscale_files
from rawsr_jax.errors import InputError
from rawsr_jax.io.dng import write_simulated_dng
from rawsr_jax.io.files import whole_or_absent
from rawsr_jax.io.images import read_image, to_float, to_integer
from rawsr_jax.io.results import read_stamp

SCENE = Path(__file__).with_name("astronaut.webp")
_LENS = ops.Condition(radius=(0.8, 0.8), motion=(1, 1), shot=(0.008, 0.008), read=(5e-4, 5e-4), lens=ops.Lens())
_STAMP = "de40"


def run_demo(folder: Path) -> Iterator[str]:
    """Write a simulated raw, its result and a comparison into `folder`, and yield the lines to print."""
    raw, sheet = folder / "rawsr_demo.dng", folder / "rawsr_demo_compare.png"
    if (raw.exists() or sheet.exists()) and read_stamp(sheet) != _STAMP:
        raise InputError(f"{folder} holds other files with the demo's names; name another folder with -o")
    truth = read_image(SCENE).rgb()
    preview = write_capture(raw, truth)
    yield f"Simulated a raw of {preview.shape[1]}x{len(preview)} pixels: {raw}"
    (outcome,) = upscale_files(raw, overwrite=True)
    if outcome.status != "done":
        raise InputError(outcome.message)
    yield f"Upscaled it: {outcome.destination}"

    photograph = Photograph(raw, "bayes")
    results = {
        "AHD and Lanczos": compare.converter(photograph, Options(), 2)[1].pixels(),
        "rawsr": to_integer(read_image(outcome.destination).rgb()),
    }
    panels = [(f"{name}: {compare.score_label(to_float(pixels), truth)}", pixels) for name, pixels in results.items()]
    yield from (label for label, _ in panels)
    compare.write_sheet(sheet, [[*panels, ("The true scene", to_integer(truth))]], _STAMP)
    yield f"({ops.CONVENTION})"
    yield f"Side by side: {sheet}"


def write_capture(raw: Path, srgb: np.ndarray) -> np.ndarray:
    """Write a DNG of a scene behind a real lens, and give the camera's own (H / 2, W / 2, 3) picture of it."""
    mosaic, camera, preview = jax.device_get(_simulate(srgb))
    with whole_or_absent(raw) as partial:
        write_simulated_dng(partial, mosaic, camera.matrix, camera.gains, to_integer(preview))
    return preview


@jax.jit
def _simulate(srgb: np.ndarray) -> tuple[Array, ops.Camera, Array]:
    camera_key, blur_key, noise_key = jax.random.split(jax.random.key(0), 3)
    camera = ops.draw_camera(camera_key)
    mosaic = ops.capture(noise_key, ops.srgb_to_camera(srgb, camera), ops.draw_degradation(blur_key, [_LENS]))
    return mosaic, camera, ops.develop(mosaic, camera, quality=None)
