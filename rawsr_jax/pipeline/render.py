"""The steps of the tile program that come after restoration. They work on `ops.rgb_to_planes`."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from rawsr_jax import ops
from rawsr_jax.pipeline.mend import color_shading
from rawsr_jax.pipeline.plan import Plan, Settings, across, at_blocks, middle
from rawsr_jax.runtime.hints import settle


def rendered(plan: Plan, settings: Settings, planes: list[Array], window: Array, bounds: Array) -> list[Array]:
    """Restored linear planes, in the output's encoding. `window` shows where the sensor was saturated."""
    gains, near = settings.gains * settings.lift, middle(window, plan.tile + 2 * ops.SATURATION_HALO)
    tints = at_blocks(plan, color_shading(settings), bounds)

    def even(tinted: list[Array]) -> list[Array]:  # in each branch, since one that changes nothing makes a copy
        return [plane * (1 / tint) for plane, tint in zip(tinted, tints)]

    planes = jax.lax.cond(
        near.max() >= 1, lambda tinted: ops.keep_saturated(even(tinted), near, plan.sampling.cell, gains), even, planes
    )
    scales = at_blocks(plan, settings.shading, bounds)
    if plan.camera_rgb:
        return [ops.to_white_level(plane / gain, scale) for plane, gain, scale in zip(planes, gains, scales)]
    planes = [ops.lift_to_white(p * (scale / settings.lift), settings.white) for p, scale in zip(planes, scales)]
    planes = [jnp.minimum(plane, settings.top) * settings.exposure for plane in planes]  # darkening must not tint
    planes = ops.render_planes(planes, settings.matrix, plan.look_gamma)
    if settings.look is not None:
        middles = (np.arange(len(planes[0])) + 0.5) / len(planes[0])
        planes = ops.apply_look(planes, settings.look, look_field(settings.look, bounds, middles)[..., None])
    return converted(plan, settings, planes)


def converted(plan: Plan, settings: Settings, planes: list[Array]) -> list[Array]:
    """From the look's colour space to the output's."""
    if settings.output_matrix is None:
        return planes
    linear = ops.mix_planes([ops.decode(plane, plan.look_gamma) for plane in planes], settings.output_matrix)
    return [ops.encode(plane, plan.output_gamma) for plane in linear]


def encoded(plan: Plan, planes: list[Array]) -> Array:
    """(ratio x tile, ratio x tile, C) pixels of the plan's type."""
    whole = plan.dtype != "float32"
    if whole:
        planes = [jnp.floor(jnp.clip(plane, 0, 1) * np.iinfo(plan.dtype).max + 0.5) for plane in planes]
    if plan.ratio == 1:
        planes = [ops.halve_plane(plane) + 0.5 * whole for plane in planes]
    return ops.planes_to_rgb(settle([plane.astype(plan.dtype) for plane in planes]), 2 * plan.ratio)


def look_field(look: ops.Look, bounds: Array, places: np.ndarray) -> Array:
    """`ops.look_field` at fractions of the tile."""
    return ops.look_field(look.grid, *across(bounds, places))
