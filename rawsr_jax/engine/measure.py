"""What is measured once for each frame, so that no tile takes statistics of its own: exposure, noise and optics."""

from typing import NamedTuple

import jax
import numpy as np
from jax import Array

from rawsr_jax import ops
from rawsr_jax.engine.focus import BlurField, measure_blur, unknown_blur
from rawsr_jax.engine.fringes import measure_fringes
from rawsr_jax.engine.patches import SIDE, crisp_patches, even_patches
from rawsr_jax.engine.traces import StoredJit
from rawsr_jax.frame import Frame
from rawsr_jax.models import Weights

_MOST_EXPOSURE = 8
_FEWEST_LIGHTS = 200  # sites in the patches that make a light, and not a few hot pixels
_BRIGHTEST = 1.5  # times white, for lights. The network restores what is brighter less well, and tints it
_CREDIBLE = 2  # the factor within which a stated noise variance must agree with the measured one
_GOOD_LENS = 1.4  # blur radius, in output pixels


class Measurements(NamedTuple):
    """Of one frame."""

    exposure: np.float32
    noise: np.ndarray
    fringes: np.ndarray
    blur: BlurField  # for a model that estimates it
    optics: float  # for the Bayesian solve


def measure_frame(frame: Frame, overview: np.ndarray, weights: Weights | None) -> Measurements:
    """All that `weights` and the Bayesian solve need to know."""
    even, crisp = even_patches(frame), crisp_patches(frame)
    lights = np.partition(crisp.values.ravel(), -_FEWEST_LIGHTS)[-_FEWEST_LIGHTS]
    exposure = np.float32(min(measure_exposure(overview, frame.gains), _BRIGHTEST / max(lights, 1e-6)))
    noise, fringes, blur = measure_noise(frame, even.values), measure_fringes(frame, crisp), unknown_blur()
    if weights and weights.model.estimates_blur:
        blur = measure_blur(frame, weights, crisp, frame.gains.astype(np.float32) * exposure, noise)
    return Measurements(exposure, noise, fringes, blur, measure_optics(frame, crisp.values))


def measure_exposure(overview: np.ndarray, gains: np.ndarray) -> float:
    """The gain that brings a dark frame to the levels that the priors and the networks know."""
    light = overview[::2, ::2] @ np.float32(gains / len(gains))
    return float(np.clip(0.6 / max(np.quantile(light, 0.99), 1e-6), 1, _MOST_EXPOSURE))


def measure_noise(frame: Frame, patches: np.ndarray) -> np.ndarray:
    """The (2,) noise level: the file's own statement if the pixels bear it out, else an estimate."""
    rows, columns = frame.period
    down, across = SIDE // (8 * rows), SIDE // (8 * columns)
    patches = patches[:, : down * 8 * rows, : across * 8 * columns]
    sites = patches.reshape(len(patches), down, 8, rows, across, 8, columns, -1)
    blocks = sites.transpose(0, 1, 3, 4, 6, 7, 2, 5).reshape(-1, 8, 8)
    found, plain = jax.device_get(_estimate_noise(None, blocks))
    if not frame.noise:
        return found
    stated, levels = np.array(frame.noise, np.float32), np.quantile(blocks.mean((1, 2)).clip(0), [0.1, 0.9])
    ratios = np.polyval(stated, levels) / np.polyval(found, levels)
    # Texture can only raise the estimate, so a lower statement is contradicted by plain noise alone.
    return found if ratios.max() > _CREDIBLE or (plain and ratios.min() < 1 / _CREDIBLE) else stated


def measure_optics(frame: Frame, patches: np.ndarray) -> float:
    """The blur radius for the Bayesian solve, from how abruptly the strongest edges turn. It needs no training."""
    if frame.period != (2, 2):  # sites of one colour are too far apart to tell
        return _GOOD_LENS
    abruptness = edge_abruptness(patches, 2)
    return 3 if abruptness < 0.74 else 2 if abruptness < 0.87 else _GOOD_LENS


def edge_abruptness(images: np.ndarray, step: int) -> float:
    """Second over first differences `step` apart in (N, H, W, ...), weighted to the strongest edges. A step gives 1."""
    bend = slope = 1e-20
    for lines in (images[:, :, ::3], images[:, ::3].swapaxes(1, 2)):
        before, here, after = lines[:, : -2 * step], lines[:, step:-step], lines[:, 2 * step :]
        bend += np.square(np.square(before - 2 * here + after)).sum()
        slope += np.square(np.square(before - after)).sum()
    return float(np.sqrt(bend / slope))


@StoredJit
def _estimate_noise(_: None, blocks: Array) -> tuple[Array, Array]:
    return ops.estimate_noise(blocks), ops.noise_is_plain(blocks)
