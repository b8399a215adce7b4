"""Fixed test cases: a mosaic, its reference and the true image."""

import functools
from typing import NamedTuple

import jax
import numpy as np
from jax import Array

from rawsr_jax import ops
from rawsr_jax.io.images import to_integer


class Triple(NamedTuple):
    """One case."""

    name: str
    mosaic: np.ndarray  # (H, W) float32 RGGB
    reference: np.ndarray  # (H, W, 3) uint8 sRGB
    target: np.ndarray  # (2H, 2W, 3) uint16 sRGB
    camera: ops.Camera
    look: ops.Look | None  # of a retouched target


def unprocessed(srgb: np.ndarray, seed: int) -> tuple[np.ndarray, ops.Camera]:
    """A photograph's (H, W, 3) float32 sensor values, for a camera that is drawn from `seed`; and that camera."""
    camera = jax.device_get(_draw_camera(jax.random.key(seed)))
    linear = ops.srgb_to_linear(srgb) @ (np.linalg.inv(camera.matrix).T / camera.gains)
    return linear.clip(0, 1).astype(np.float32), camera


def capture_triple(
    name: str, seed: int, linear: np.ndarray, camera: ops.Camera, look: ops.Look | None, conditions: str
) -> Triple:
    """(2H, 2W, 3) true sensor values under named conditions. Only the reference is given the look."""
    mosaic, reference, target = jax.device_get(_capture(jax.random.key(seed), linear, camera, look, conditions))
    return Triple(name, mosaic, to_integer(reference), to_integer(target, np.uint16), camera, look)


@functools.partial(jax.jit, static_argnums=4)
def _capture(
    key: Array, linear: Array, camera: ops.Camera, look: ops.Look | None, conditions: str
) -> tuple[Array, ...]:
    degradation_key, noise_key = jax.random.split(key)
    mosaic = ops.capture(noise_key, linear, ops.draw_degradation(degradation_key, ops.CONDITIONS[conditions]))
    return mosaic, ops.develop(mosaic, camera, look=look), ops.camera_to_srgb(linear, camera)


_draw_camera = jax.jit(ops.draw_camera)
