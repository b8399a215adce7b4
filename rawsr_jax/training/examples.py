"""From a clean scene to a model's input and target, on the device."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from ml_collections import ConfigDict

from rawsr_jax import ops
from rawsr_jax.models import Shot, Upscaler
from rawsr_jax.runtime.hints import settle
from rawsr_jax.sampling import RGGB, Sampling
from rawsr_jax.training.sources import Scene


class Example(NamedTuple):
    """One capture, its target in the model's output space, and the camera's matrix.

    `lift` is the part of the shot's gains that the finished picture does not show: the pipeline brightens a dark frame
    for the model, and darkens the result again.
    """

    shot: Shot
    target: Array
    matrix: Array
    lift: Array


def scene_size(crop: int, conditions: str) -> int:
    """The side of the clean crop from which one example is made."""
    return 2 * (crop + ops.blur_margin(ops.CONDITIONS[conditions]))


def make_example(key: Array, scene: Scene, model: Upscaler, config: ConfigDict) -> Example:
    """Linearise a scene, draw a camera if it has none and a degradation, and capture it."""
    camera_key, vary_key, degradation_key, noise_key, doubt_key = jax.random.split(key, 5)
    if scene.camera is None:
        camera = ops.draw_camera(camera_key)
        camera_rgb = ops.srgb_to_camera(jnp.asarray(scene.pixels) / 255, camera)
    else:
        camera, camera_rgb = scene.camera, jnp.asarray(scene.pixels) / 65535
    lift = jnp.ones(())
    if config.vary_scenes and scene.target is None:
        camera_rgb, camera, lift = _vary(vary_key, camera_rgb, camera)
    lift = lift if model.linear_output else jnp.ones(())

    conditions = ops.CONDITIONS[config.conditions]
    degradation = ops.draw_degradation(degradation_key, conditions)
    if degradation.history is not None:
        grey = degradation.history == ops.MONOCHROME
        camera_rgb = jnp.where(grey, camera_rgb[..., 1:2], camera_rgb)
        camera = camera._replace(gains=jnp.where(grey, camera.gains[1], camera.gains))
    pipeline = ops.Pipeline(**config.pipeline)
    mosaic = ops.capture(noise_key, camera_rgb, degradation, sampling=model.sampling, mode="valid", pipeline=pipeline)
    noise = _as_estimated(doubt_key, degradation.noise)
    if degradation.flaws is not None and mosaic.ndim == 2:
        mosaic = _mended(mosaic, noise, model.sampling)
    shot = Shot(settle([mosaic])[0], camera.gains * lift, noise, ops.blur_shape(degradation.kernel))
    look = scene.look
    if look is None and config.vary_style:
        look = ops.draw_look(jax.random.fold_in(camera_key, 1))
    if model.needs_reference:
        shot = shot._replace(reference=ops.develop(mosaic, camera, look=look))

    inner = (slice(ops.blur_margin(conditions), -ops.blur_margin(conditions)),) * 2
    if model.linear_output:
        target = jnp.minimum(camera_rgb[inner], 1) * shot.gains
    elif scene.target is None:
        target = ops.camera_to_srgb(camera_rgb[inner], camera)
        target = target if look is None else ops.apply_look_to_image(target, look)
    else:
        target = jnp.asarray(scene.target[inner]) / 65535
    return Example(shot, target, camera.matrix, lift)


def _mended(mosaic: Array, noise: Array, sampling: Sampling) -> Array:
    """Without bad sites and unequal greens, as the pipeline leaves it, so that the model learns what that misses."""

    def padded(values: Array, rim: int) -> Array:
        return ops.pad_mosaic(settle([values])[0], rim, (rim, rim), sampling.period)

    mosaic = ops.remove_hot_pixels(padded(mosaic, max(sampling.period) + 1), noise, sampling.period)
    return mosaic - ops.green_imbalance(padded(mosaic, ops.GREEN_HALO), noise) if sampling.cell == RGGB else mosaic


def _vary(key: Array, camera_rgb: Array, camera: ops.Camera) -> tuple[Array, ops.Camera, Array]:
    """Take out some of a finished photograph's saturation, and now and then blow its highlights or underexpose it.

    The third result is the example's `lift`.
    """
    saturation, kind, stops, shown, contrast, night = jax.random.uniform(key, (6,))
    light = ops.mix_colors(camera_rgb * camera.gains, jnp.array([[0.25, 0.5, 0.25]]))
    camera_rgb += jnp.maximum(0.6 - saturation, 0) * (light / camera.gains - camera_rgb)
    # A finished photograph has had its range compressed; a real sky is many times brighter than what stands before it.
    bright = jnp.minimum(light / (light[::4, ::4].max() + 1e-3), 1)
    camera_rgb *= jnp.where(kind < 0.22, 1 + 5 * contrast * bright * bright, 1)
    exposure = 2 ** jnp.where(kind < 0.22, 2 * stops - 1, jnp.where(kind > 0.8, -5 * stops, 0))
    camera = camera._replace(gains=camera.gains * jnp.where(kind > 0.8, jnp.minimum(exposure**-shown, 8), 1))
    # A frame is lifted by how dark most of it is, so its few bright things reach the model at many times white.
    lifted = (kind <= 0.8) & (night < jnp.where(light[::4, ::4].mean() < 0.1, 0.3, 0.04))
    return camera_rgb * exposure, camera, jnp.where(lifted, 8 ** jnp.minimum(1.4 * shown, 1), 1)


def _as_estimated(key: Array, noise: Array) -> Array:
    """A noise level as `ops.estimate_noise` might find it: somewhat off, and with fine texture taken for noise."""
    error = jax.random.normal(key, (4,))
    texture = jnp.array([1e-5, 0]) * jnp.exp(1.2 * error[3])
    return noise * jnp.exp(0.25 * error[2] + jnp.array([0.15, 0.6]) * error[:2]) + texture
