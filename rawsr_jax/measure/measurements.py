"""What is measured once for each frame, so that no tile takes statistics of its own: level, noise, fringes and blur."""

from typing import NamedTuple

import numpy as np

from rawsr_jax.frame import Frame
from rawsr_jax.measure.blur import BlurField, measure_blur, unknown_blur
from rawsr_jax.measure.fringes import measure_fringes
from rawsr_jax.measure.noise import measure_noise
from rawsr_jax.measure.patches import crisp_patches, even_patches
from rawsr_jax.models import Weights
from rawsr_jax.models.bayes import GOOD_LENS
from rawsr_jax.models.weights import bayes_weights

_MOST_LIFT = 8
_FEWEST_LIGHTS = 200  # sites in the patches that make a light, and not a few hot pixels
_BRIGHTEST = 1.5  # times white, for lights. The network restores what is brighter less well, and tints it


class Measurements(NamedTuple):
    """Of one frame."""

    lift: np.float32  # the gain by which it is brightened for the model
    noise: np.ndarray
    fringes: np.ndarray
    blur: BlurField  # for a model that estimates it
    weights: Weights  # those that it was measured for, or the Bayesian solve's for its optics


def unmeasured(weights: Weights) -> Measurements:
    """Blanks, which have the shapes of any frame's."""
    return Measurements(np.float32(1), np.zeros(2, np.float32), np.zeros((2, 4), np.float32), unknown_blur(), weights)


def measure_frame(
    frame: Frame, overview: np.ndarray, weights: Weights | None, noise: np.ndarray | None = None
) -> Measurements:
    """All that `weights` need to know, or for None the Bayesian solve. A `noise` level is taken as it is given."""
    even = even_patches(frame)
    crisp = crisp_patches(frame, even)
    lights = np.partition(crisp.values.ravel(), -_FEWEST_LIGHTS)[-_FEWEST_LIGHTS]
    lift = np.float32(min(measure_lift(overview, frame.gains), _BRIGHTEST / max(lights, 1e-6)))
    noise, blur = measure_noise(frame, even.values) if noise is None else noise, unknown_blur()
    weights = weights or bayes_weights(frame.sampling.cell, frame.channels, measure_optics(frame, crisp.values))
    if weights.model.estimates_blur:
        blur = measure_blur(frame, weights, crisp, frame.gains.astype(np.float32) * lift, noise)
    return Measurements(lift, noise, measure_fringes(frame, crisp), blur, weights)


def measure_lift(overview: np.ndarray, gains: np.ndarray) -> float:
    """The gain that brings a dark frame to the levels that the priors and the networks know."""
    light = overview[::2, ::2] @ np.float32(gains / len(gains))
    return float(np.clip(0.6 / max(np.quantile(light, 0.99), 1e-6), 1, _MOST_LIFT))


def measure_optics(frame: Frame, patches: np.ndarray) -> float:
    """The blur radius for the Bayesian solve, from how abruptly the strongest edges turn. It needs no training."""
    if frame.period != (2, 2):  # sites of one colour are too far apart to tell
        return GOOD_LENS
    abruptness = edge_abruptness(patches, 2)
    return 3 if abruptness < 0.74 else 2 if abruptness < 0.87 else GOOD_LENS


def edge_abruptness(images: np.ndarray, step: int) -> float:
    """Second over first differences `step` apart in (N, H, W, ...), weighted to the strongest edges. A step gives 1."""
    bend = slope = 1e-20
    for lines in (images[:, :, ::3], images[:, ::3].swapaxes(1, 2)):
        before, here, after = lines[:, : -2 * step], lines[:, step:-step], lines[:, 2 * step :]
        bend += np.square(np.square(before - 2 * here + after)).sum()
        slope += np.square(np.square(before - after)).sum()
    return float(np.sqrt(bend / slope))
