"""From a clean scene to a model's input and target, on the device."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from ml_collections import ConfigDict

from rawsr_jax import ops
from rawsr_jax.models import Shot, Upscaler
from rawsr_jax.training.sources import Scene


class Example(NamedTuple):
    """One capture, its target in the model's output space, and the camera's matrix."""

    shot: Shot
    target: Array
    matrix: Array


def scene_size(config: ConfigDict) -> int:
    """The side of the clean crop from which one example is made."""
    return 2 * (config.crop + ops.BLUR_MARGIN)


def make_example(key: Array, scene: Scene, model: Upscaler, config: ConfigDict) -> Example:
    """Linearise a scene, draw a camera if it has none and a degradation, and capture it."""
    camera_key, vary_key, degradation_key, noise_key, doubt_key = jax.random.split(key, 5)
    if scene.camera is None:
        camera = ops.draw_camera(camera_key)
        camera_rgb = ops.srgb_to_camera(jnp.asarray(scene.pixels) / 255, camera)
    else:
        camera, camera_rgb = scene.camera, jnp.asarray(scene.pixels) / 65535
    if config.vary_scenes and scene.target is None:
        camera_rgb, camera = _vary(vary_key, camera_rgb, camera)

    degradation = ops.draw_degradation(degradation_key, ops.CONDITIONS[config.conditions])
    mosaic = ops.capture(noise_key, camera_rgb, degradation, mode="valid", pipeline=ops.Pipeline(**config.pipeline))
    shot = Shot(
        mosaic, camera.gains, _as_estimated(doubt_key, degradation.noise), ops.blur_shape(degradation.kernel[..., 1])
    )
    look = scene.look
    if look is None and config.vary_style:
        look = ops.draw_look(jax.random.fold_in(camera_key, 1))
    if model.needs_reference:
        shot = shot._replace(reference=ops.develop(mosaic, camera, look=look))

    inner = (slice(ops.BLUR_MARGIN, -ops.BLUR_MARGIN),) * 2
    if model.linear_output:
        target = jnp.minimum(camera_rgb[inner], 1) * camera.gains
    elif scene.target is None:
        target = ops.camera_to_srgb(camera_rgb[inner], camera)
        target = target if look is None else ops.apply_look_to_image(target, look)
    else:
        target = jnp.asarray(scene.target[inner]) / 65535
    return Example(shot, target, camera.matrix)


def _vary(key: Array, camera_rgb: Array, camera: ops.Camera) -> tuple[Array, ops.Camera]:
    """Take out some of a finished photograph's saturation, and now and then blow its highlights or underexpose it."""
    saturation, kind, stops, lift, contrast = jax.random.uniform(key, (5,))
    light = ops.mix_colors(camera_rgb * camera.gains, jnp.array([[0.25, 0.5, 0.25]]))
    camera_rgb += jnp.maximum(0.6 - saturation, 0) * (light / camera.gains - camera_rgb)
    # A finished photograph has had its range compressed; a real sky is many times brighter than what stands before it.
    bright = jnp.minimum(light / (light[::4, ::4].max() + 1e-3), 1)
    camera_rgb *= jnp.where(kind < 0.22, 1 + 5 * contrast * bright * bright, 1)
    exposure = 2 ** jnp.where(kind < 0.22, 2 * stops - 1, jnp.where(kind > 0.85, -3 * stops, 0))
    return camera_rgb * exposure, camera._replace(
        gains=camera.gains * jnp.where(kind > 0.85, exposure ** -jnp.sqrt(lift), 1)
    )


def _as_estimated(key: Array, noise: Array) -> Array:
    """A noise level as `ops.estimate_noise` might find it: somewhat off, and with fine texture taken for noise."""
    error = jax.random.normal(key, (4,))
    texture = jnp.array([1e-5, 0]) * jnp.exp(1.2 * error[3])
    return noise * jnp.exp(0.25 * error[2] + jnp.array([0.15, 0.6]) * error[:2]) + texture
