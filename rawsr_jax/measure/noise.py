"""A frame's noise level, from its flattest blocks and from what its file states."""

import itertools

import cv2
import jax
import numpy as np
from jax import Array

from rawsr_jax import ops
from rawsr_jax.frame import Frame
from rawsr_jax.runtime.stored_jit import StoredJit
from rawsr_jax.sampling import XTRANS

_CREDIBLE = 2  # the factor within which a stated noise variance must agree with the measured one
# Colours are compared in means of so many pixels a side. At 2, a converter's demosaicing hides up to half their noise.
_BIN = 3
_LEAST = (1e-6, 1e-10)  # no sensor has less noise. Colours that agree better are one grey, or were compressed


def measure_noise(frame: Frame, patches: np.ndarray) -> np.ndarray:
    """The (2,) noise level: the file's own statement if the pixels bear it out, else an estimate."""
    # The closer a block's sites lie, the less texture it holds. X-Trans's greens repeat twice as often as the rest.
    kept = np.array(XTRANS)[:3, :3] == 1 if frame.sampling.cell == XTRANS else np.ones(frame.period, bool)
    blocks = _blocks(patches, kept).reshape(-1, 8, 8)
    found, plain, floor = jax.device_get(_estimate_noise(None, blocks))
    levels = np.quantile(blocks.mean((1, 2)).clip(0), [0.1, 0.9])
    if frame.noise:
        stated = np.array(frame.noise, np.float32)
        ratios = np.polyval(stated, levels) / np.polyval(found, levels)
        # Texture can only raise the estimate, so a lower statement is contradicted by plain noise alone.
        if ratios.max() <= _CREDIBLE and not (plain and ratios.min() < 1 / _CREDIBLE):
            return stated
    if floor or patches.shape[-1] != 3:
        return found
    # A frame with no plain area. Its colours share their texture but not their noise, which gives a second bound.
    ceiling = jax.device_get(_estimate_noise(None, _color_differences(patches))[0])
    least, bound, estimate = (np.polyval(noise, levels).prod() for noise in (_LEAST, ceiling, found))
    return ceiling if least < bound < estimate else found


def _blocks(patches: np.ndarray, kept: np.ndarray) -> np.ndarray:
    """(N, H, W, C) to (M, C, 8, 8) blocks, each of one of the sites that are `kept` in a repeating cell."""
    (rows, columns), (count, height, width, channels) = kept.shape, patches.shape
    down, across = height // (8 * rows), width // (8 * columns)
    sites = patches[:, : down * 8 * rows, : across * 8 * columns].reshape(count, down, 8, rows, across, 8, columns, -1)
    return sites.transpose(3, 6, 0, 1, 4, 7, 2, 5)[kept].reshape(-1, channels, 8, 8)


def _color_differences(patches: np.ndarray) -> np.ndarray:
    """(N, 8, 8) blocks with the noise of a full-colour frame, and without the texture that its colours share.

    Each is one colour less a multiple of another, about the level that has such noise. Clipped ones are white.
    """
    clipping = np.where(patches >= 1, np.float32(1e3), patches == 0)  # any full pixel spoils a block, as do many zeros
    means, spoiled = (
        _blocks(np.stack([cv2.blur(patch, (_BIN, _BIN)) for patch in values]), np.ones((_BIN, _BIN), bool))
        for values in (patches, clipping)
    )
    levels, clipped = np.maximum(means.mean((2, 3), keepdims=True), 1e-4), spoiled.mean((2, 3), keepdims=True) > 0.25
    differences = []
    for one, other in itertools.combinations(range(3), 2):
        a, b = levels[:, one], levels[:, other]
        difference = _BIN * (b * means[:, one] - a * means[:, other]) / np.hypot(a, b)
        level = a * b * (a + b) / (a * a + b * b)
        differences.append(np.where(clipped[:, one] | clipped[:, other], 1, level + difference))
    return np.concatenate(differences)


@StoredJit
def _estimate_noise(_: None, blocks: Array) -> tuple[Array, Array, Array]:
    noise = ops.estimate_noise(blocks)
    return noise, ops.noise_is_plain(blocks), ops.noise_is_floor(blocks, noise)
