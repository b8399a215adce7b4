"""What is measured once for each frame, so that no tile takes statistics of its own: exposure, noise and blur."""

from typing import Any, NamedTuple

import jax
import numpy as np
from jax import Array

from rawsr_jax import ops
from rawsr_jax.engine.traces import StoredJit
from rawsr_jax.frame import Frame
from rawsr_jax.models import Shot, Upscaler, Weights

_PATCH, _GRID = 96, 11  # raw pixels a side, and patches along each side of the frame
_MOST_EXPOSURE = 8
_GOOD_LENS = 1.4  # blur radius, in output pixels


class Measurements(NamedTuple):
    """Of one frame."""

    exposure: np.float32
    noise: np.ndarray
    blur: np.ndarray  # for a model that estimates it
    optics: float  # for the Bayesian solve


def measure_frame(frame: Frame, overview: np.ndarray, weights: Weights | None) -> Measurements:
    """All that `weights` and the Bayesian solve need to know."""
    exposure, patches = np.float32(measure_exposure(overview, frame.gains)), sample_patches(frame)
    noise, blur = measure_noise(frame, patches), np.zeros(3, np.float32)
    if weights and weights.model.estimates_blur:
        blur = measure_blur(weights, patches, frame.gains.astype(np.float32) * exposure, noise)
    return Measurements(exposure, noise, blur, measure_optics(frame, patches))


def measure_exposure(overview: np.ndarray, gains: np.ndarray) -> float:
    """The gain that brings a dark frame to the levels that the priors and the networks know."""
    return float(np.clip(0.6 / max(np.quantile((overview[::2, ::2] * gains).mean(-1), 0.99), 1e-6), 1, _MOST_EXPOSURE))


def sample_patches(frame: Frame) -> np.ndarray:
    """(N, 96, 96, 1 or C) windows from all over the picture. Those of a Bayer mosaic read RGGB."""
    origin, crop = frame.bayer_origin or (0, 0), frame.crop
    tops, lefts = (
        (start + np.linspace(0, max(length - _PATCH, 0), _GRID).astype(int) - shift) // period * period + shift
        for start, length, shift, period in zip((crop.y, crop.x), (crop.height, crop.width), origin, frame.period)
    )
    return np.stack([frame.window(top, left, _PATCH, _PATCH) for top in tops for left in lefts])


def measure_noise(frame: Frame, patches: np.ndarray) -> np.ndarray:
    """The (2,) noise level: the file's own statement, else an estimate."""
    if frame.noise:
        return np.array(frame.noise, np.float32)
    rows, columns = frame.period
    down, across = _PATCH // (8 * rows), _PATCH // (8 * columns)
    patches = patches[:, : down * 8 * rows, : across * 8 * columns]
    sites = patches.reshape(len(patches), down, 8, rows, across, 8, columns, -1)
    return np.asarray(_estimate_noise(None, sites.transpose(0, 1, 3, 4, 6, 7, 2, 5).reshape(-1, 8, 8)))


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


def measure_blur(weights: Weights, patches: np.ndarray, gains: np.ndarray, noise: np.ndarray) -> np.ndarray:
    """The (3,) blur of the picture's sharper part. Undoing more would oversharpen what is in focus."""
    shot = Shot(patches[..., 0], gains[None], noise[None])  # type: ignore[arg-type]
    blurs, precisions = jax.device_get(_probe(weights.model, weights.variables, shot))
    order = np.argsort(blurs[:, 0])
    votes = precisions[order] ** 2
    sharper = np.cumsum(votes) - votes < 0.7 * votes.sum()
    return np.average(blurs[order], 0, votes * sharper).astype(np.float32)


@StoredJit
def _estimate_noise(_: None, blocks: Array) -> Array:
    return ops.estimate_noise(blocks)


@StoredJit
def _probe(model: Upscaler, variables: Any, shot: Shot) -> tuple[Array, Array]:
    return model.apply(variables, shot, method="probe")  # type: ignore[return-value]
