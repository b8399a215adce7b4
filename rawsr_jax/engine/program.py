"""The one compiled program that turns a window of the sensor into finished pixels."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from rawsr_jax import ops
from rawsr_jax.engine.plan import Plan, Settings, across, at_blocks, between_nodes, middle, read_places
from rawsr_jax.engine.preparation import color_shading, evenly_balanced, prepared
from rawsr_jax.engine.traces import StoredJit
from rawsr_jax.models import Shot, Softening, Upscaler
from rawsr_jax.models.base import centre_crop


@StoredJit
def render_tile(
    plan: Plan, settings: Settings, window: Array, bounds: Array, reference: Array | None
) -> tuple[Array, Array]:
    """A tile with its halo to (2 tile, 2 tile, 3) pixels, and whether all are finite.

    `bounds` (2, 2) gives the tile's two ends along y and x, as fractions of the picture.
    """
    window = prepared(plan, settings, window, bounds)
    restored, (balanced, gains) = [], evenly_balanced(plan, settings, window, bounds)
    if plan.model is None or plan.blend:
        step, reach = ops.sensor_window(plan.sampling)
        near = centre_crop(balanced[None], *(plan.tile + 2 * reach * n for n in step))[0]
        rgb = ops.restore_bayes(near, gains * settings.exposure, settings.noise, plan.sampling, settings.filters)
        restored.append((rgb, True))
    if plan.model is not None:
        rgb = _run_model(plan, plan.model, settings._replace(gains=gains), balanced[..., 0], bounds, reference)
        restored.append((rgb, plan.model.linear_output))

    results, finite = [], jnp.asarray(True)
    for rgb, linear in restored:
        planes = ops.settle(ops.rgb_to_planes(middle(rgb, 2 * plan.tile)))
        finite &= jnp.isfinite(sum(plane.sum() for plane in planes))
        if linear:
            planes = [p * (1 / tint) for p, tint in zip(planes, at_blocks(plan, color_shading(settings), bounds))]
            planes = _at_least_full(plan, settings, planes, middle(window, plan.tile + 2 * ops.SATURATION_HALO))
        results.append(_finish(plan, settings, planes, bounds) if linear else _convert(plan, settings, planes))
    planes = [a + settings.strength * (b - a) for a, b in zip(*results)] if plan.blend else results[0]
    if plan.dtype != "float32":
        planes = [(jnp.clip(plane, 0, 1) * np.iinfo(plan.dtype).max + 0.5).astype(plan.dtype) for plane in planes]
    return ops.planes_to_rgb(ops.settle(planes)), finite


def _run_model(
    plan: Plan, model: Upscaler, settings: Settings, mosaic: Array, bounds: Array, reference: Array | None
) -> Array:
    shot = Shot(mosaic[None], settings.gains[None] * settings.exposure, settings.noise[None])
    if model.estimates_blur:
        places = across(bounds, (np.arange(0, len(mosaic), 2) - plan.reach + 1) / plan.tile)
        softening = Softening(settings.blur.softest[None], between_nodes(settings.blur.shares, *places)[None])
        shot = shot._replace(blur=settings.blur.sharpest[None], softening=softening)
    if not model.linear_output:  # it renders by itself, so it must see the rest of the shading
        scale = between_nodes(settings.shading[1], *across(bounds, read_places(plan)))
        mosaic = jnp.minimum(ops.lift_to_white(mosaic * scale, settings.white), 1)
        shot = shot._replace(mosaic=mosaic[None])
    if model.needs_reference and reference is None:  # rendered here, since a camera's JPEG is not aligned to the pixel
        reference = ops.develop(mosaic, ops.Camera(settings.matrix, settings.gains), quality=None)
        if settings.look is not None:
            field = _field(settings.look, bounds, read_places(plan))
            reference = jnp.stack(ops.apply_look(jnp.unstack(reference, axis=-1), settings.look, field), -1)
    shot = shot._replace(reference=None if reference is None else reference[None])
    return model.apply(settings.variables, shot, method="interior")[0]


def _at_least_full(plan: Plan, settings: Settings, planes: list[Array], window: Array) -> list[Array]:
    full = settings.gains * settings.exposure
    return jax.lax.cond(
        window.max() >= 1, lambda: ops.keep_saturated(planes, window, plan.sampling.cell, full), lambda: planes
    )


def _finish(plan: Plan, settings: Settings, planes: list[Array], bounds: Array) -> list[Array]:
    middles = (np.arange(len(planes[0])) + 0.5) / len(planes[0])
    scales = at_blocks(plan, settings.shading, bounds)
    if plan.camera_rgb:
        gains = settings.gains * settings.exposure
        return [ops.to_white_level(plane / gain, scale) for plane, gain, scale in zip(planes, gains, scales)]
    planes = [ops.lift_to_white(p * (scale / settings.exposure), settings.white) for p, scale in zip(planes, scales)]
    planes = ops.render_planes(planes, settings.matrix, plan.look_gamma)
    if settings.look is not None:
        planes = ops.apply_look(planes, settings.look, _field(settings.look, bounds, middles)[..., None])
    return _convert(plan, settings, planes)


def _convert(plan: Plan, settings: Settings, planes: list[Array]) -> list[Array]:
    if settings.output_matrix is None:
        return planes
    linear = ops.mix_planes([ops.decode(plane, plan.look_gamma) for plane in planes], settings.output_matrix)
    return [ops.encode(plane, plan.output_gamma) for plane in linear]


def _field(look: ops.Look, bounds: Array, places: np.ndarray) -> Array:
    return ops.look_field(look.grid, *across(bounds, places))
