"""A photograph's true linear image (section 3.1), and the measurements that screen it."""

from pathlib import Path
from typing import NamedTuple

import cv2
import jax
import numpy as np

from rawsr_jax import ops
from rawsr_jax.errors import InputError
from rawsr_jax.io.files import RAW_SUFFIXES
from rawsr_jax.io.images import read_image, to_integer
from rawsr_jax.io.metadata import image_metadata, raw_metadata
from rawsr_jax.io.raws import read_raw
from rawsr_jax.look.fit import fit_look
from rawsr_jax.look.pairs import pair_up, without_overlays
from rawsr_jax.look.registration import align
from rawsr_jax.measure.measurements import edge_abruptness, measure_lift
from rawsr_jax.measure.noise import measure_noise
from rawsr_jax.measure.overview import render_overview, shaded
from rawsr_jax.measure.patches import even_patches
from rawsr_jax.sampling import BAYER
from rawsr_jax.training.triples import unprocessed

_MAKE, _UNIQUE_MODEL = 271, 50708
_STEP = 512  # images are padded to multiples of this, so that few sizes need compiling


class Truth(NamedTuple):
    """(H, W, 3) float32 sensor values in 0..1 and their camera. `noise` and `sharpness` are measured for raws only."""

    linear: np.ndarray
    camera: ops.Camera
    make: str
    noise: float | None = None  # standard deviation over signal at 18% of white, in the binned image's red and blue
    sharpness: float | None = None  # `edge_abruptness` of the binned image


def load_truth(path: Path, seed: int) -> Truth:
    """A Bayer raw, one pixel for each 2x2 block; or an ordinary photograph, as a camera drawn from `seed` saw it."""
    if path.suffix.lower() not in RAW_SUFFIXES:
        return Truth(*unprocessed(read_image(path).rgb(), seed), image_metadata(path).text(_MAKE))
    raw = read_raw(path)
    frame, origin, crop = raw.frame, raw.frame.origin, raw.frame.crop
    if frame.sampling != BAYER or frame.stretch != (1, 1):
        raise InputError("its sensor is not a Bayer mosaic of square pixels")
    top, left = crop.y + (origin[0] - crop.y) % 2, crop.x + (origin[1] - crop.x) % 2
    height, width = (crop.y + crop.height - top) // 2, (crop.x + crop.width - left) // 2
    mosaic = frame.window(top, left, *(-(-2 * n // _STEP) * _STEP for n in (height, width)))[..., 0]
    linear = shaded(frame, np.asarray(_bin_mosaic(mosaic))[:height, :width]).clip(0, 1)

    noise = measure_noise(frame, even_patches(frame).values)
    make = raw_metadata(path, raw.stored.preview, raw.stored.facts).text(_MAKE)
    make = make or (str(raw.stored.tags[_UNIQUE_MODEL].value) if _UNIQUE_MODEL in raw.stored.tags else "")
    camera = ops.Camera(frame.matrix.astype(np.float32), frame.gains.astype(np.float32))
    # Noise is judged as if the picture were exposed to the right, since a dark raw has less signal to stand on.
    level = 0.18 / measure_lift(linear[::4, ::4], frame.gains)
    relative = float(np.sqrt(noise[0] * level + noise[1]) / level)
    return Truth(linear, camera, make, relative, edge_abruptness(linear[None, ..., 1], 1))


def load_target(path: Path, truth: Truth) -> tuple[Truth, np.ndarray, ops.Look]:
    """A retouching in uint16 sRGB, registered to the truth; both cut to what they share; and the look between them."""
    edit, (height, width), camera = read_image(path).rgb(), truth.linear.shape[:2], truth.camera
    zoom = min(640 / max(height, width), 1)
    small = cv2.resize(truth.linear, None, fx=zoom, fy=zoom, interpolation=cv2.INTER_AREA)
    neutral = render_overview(small, camera.gains, camera.matrix)
    found = align(neutral, edit)
    fitted, _ = fit_look(neutral, without_overlays(pair_up(small, small, found), neutral))

    scale = found.scale((height, width))
    if scale < 0.95:
        raise InputError("it has fewer pixels than the binned raw")
    edit = np.ascontiguousarray(found.reference)
    edit = cv2.resize(edit, None, fx=1 / scale, fy=1 / scale, interpolation=cv2.INTER_AREA) if scale > 1.05 else edit
    target, inside = found.resample(edit, (height, width), cv2.INTER_LANCZOS4)
    top, bottom, left, right = 0, height, 0, width
    while not inside[top:bottom, left:right].all():  # shrink from the side that lacks most
        part = inside[top:bottom, left:right]
        side = np.argmin([part[0].mean(), part[-1].mean(), part[:, 0].mean(), part[:, -1].mean()])
        top, bottom, left, right = top + (side == 0), bottom - (side == 1), left + (side == 2), right - (side == 3)
    window = np.s_[top:bottom, left:right]
    fitted = fitted.cropped(top, left, bottom - top, right - left, (height, width))
    return truth._replace(linear=truth.linear[window]), to_integer(target[window], np.uint16), fitted


_bin_mosaic = jax.jit(ops.bin_mosaic)
