"""The compiled programs that turn a window of the sensor into finished pixels."""

from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from rawsr_jax import ops
from rawsr_jax.frame import between_nodes
from rawsr_jax.models import Shot, Softening
from rawsr_jax.models.feature_maps import centre_crop
from rawsr_jax.pipeline.controls import blended
from rawsr_jax.pipeline.mend import evenly_balanced, mended
from rawsr_jax.pipeline.plan import Plan, Settings, across, middle, read_places
from rawsr_jax.pipeline.render import converted, encoded, look_field, rendered
from rawsr_jax.runtime.hints import settle
from rawsr_jax.runtime.kernels import run_model
from rawsr_jax.runtime.stored_jit import StoredJit

_ROOT_TO_ENCODED = 1.1  # the slope of the sRGB curve over that of the root, at middle grey


def render_tile(
    plan: Plan, settings: Settings, window: np.ndarray, bounds: np.ndarray, reference: np.ndarray | None
) -> tuple[Array, Array]:
    """A tile with its halo to `encoded` pixels, and whether all are finite.

    `bounds` (2, 2) gives the tile's two ends along y and x, as fractions of the picture. Restoring takes most of the
    compiling, so it is a program of its own, which serves every format, look and colour space.
    """
    late, side = settings._replace(variables=None, plain_variables=None), plan.tile + 2 * plan.reach
    plane = jax.ShapeDtypeStruct((plan.tile // 2, plan.tile // 2, 16), np.float32)
    # The second program is made first, since another thread may still be at work on the other.
    finish_tile.compiled(plan, late, [plane] * plan.sampling.channels, window[:side, :side], bounds)
    planes, window, finite = restore_tile(*for_restoring(plan, settings), window, bounds, reference)
    return finish_tile(plan, late, planes, window, bounds), finite


def for_restoring(plan: Plan, settings: Settings) -> tuple[Plan, Settings]:
    """Both, without what `restore_tile` does not read."""
    plan = replace(plan, dtype="float32", ratio=2)
    if plan.model.linear_output:
        plan = replace(plan, camera_rgb=False, look_gamma=None, output_gamma=None)
        settings = settings._replace(matrix=None, look=None, output_matrix=None)
    return plan, settings


@StoredJit
def restore_tile(
    plan: Plan, settings: Settings, window: Array, bounds: Array, reference: Array | None
) -> tuple[list[Array], Array, Array]:
    """The tile's planes, the mended window around them, and whether they are finite."""
    window = mended(plan, settings, window, bounds)
    values, gains = evenly_balanced(plan, settings, window, bounds)
    shot = Shot(
        values[None, ..., 0] if plan.sampling.cell else values[None], gains[None] * settings.lift, settings.noise[None]
    )
    told = _told(plan, settings._replace(gains=gains), shot, bounds, reference)
    restored = run_model(plan.model, settings.variables, told, method="interior")
    planes, linear = _planes(plan, restored), plan.model.linear_output
    finite = jnp.isfinite(sum(plane.sum() for plane in planes))
    planes = planes if linear else converted(plan, settings, planes)
    if plan.plain:
        plain = run_model(plan.plain, settings.plain_variables, shot, method="interior")
    if plan.blend:
        others = _planes(plan, plain)
        sigmas = [ops.root_noise(plane, gain, settings.noise) for plane, gain in zip(others, shot.gains[0])]
        if linear:
            roots = zip(map(ops.linear_to_root, planes), map(ops.linear_to_root, others), sigmas)
            planes = [ops.root_to_linear(blended(*parts, settings.strength)) for parts in roots]
        else:
            others = rendered(plan, settings, others, window, bounds)
            planes = [blended(*parts, settings.strength) for parts in zip(planes, others, sigmas)]
    if plan.grain:
        size = plan.tile + 2 * ops.GRAIN_HALO
        near, estimate = middle(values, size), middle((restored if linear else plain)[0], 2 * size)
        grain = ops.grain(near, estimate, plan.sampling.cell, shot.gains[0], settings.noise, settings.spread)
        (grain,) = _planes(plan, settings.grain * grain[None, ..., None])
        # To first order, which leaves the mean light as it is.
        planes = [
            p + grain * (1 / ops.root_slope(ops.linear_to_root(p)) if linear else _ROOT_TO_ENCODED) for p in planes
        ]
    return planes, window, finite


@StoredJit
def finish_tile(plan: Plan, settings: Settings, planes: list[Array], window: Array, bounds: Array) -> Array:
    """What `restore_tile` gave, as `encoded` pixels."""
    return encoded(plan, rendered(plan, settings, planes, window, bounds) if plan.model.linear_output else planes)


def _planes(plan: Plan, batch: Array) -> list[Array]:
    """The tile in a batch of one. That axis is dropped last, so XLA sees that this undoes the model's shuffle."""
    return settle([plane[0] for plane in ops.rgb_to_planes(centre_crop(batch, 2 * plan.tile, 2 * plan.tile))])


def _told(plan: Plan, settings: Settings, shot: Shot, bounds: Array, reference: Array | None) -> Shot:
    """The shot, with all else that the model reads."""
    if plan.model.estimates_blur:
        places = across(bounds, (np.arange(0, shot.mosaic.shape[1], 2) - plan.reach + 1) / plan.tile)
        softening = Softening(settings.blur.softest[None], between_nodes(settings.blur.shares, *places)[None])
        shot = shot._replace(blur=settings.blur.sharpest[None], softening=softening)
    if not plan.model.linear_output:  # it renders by itself, so it must see the rest of the shading, and the exposure
        scale = between_nodes(settings.shading[1], *across(bounds, read_places(plan)))
        mosaic = jnp.minimum(ops.lift_to_white(shot.mosaic * scale, settings.white), 1)
        full = jnp.where(settings.exposure < 1, ops.rgb_to_mosaic(jnp.ones((*scale.shape, 3)) / settings.gains), 1)
        shot = shot._replace(mosaic=jnp.minimum(jnp.minimum(mosaic, full) * settings.exposure, 1))
    if plan.model.needs_reference and reference is None:  # a camera's JPEG is not aligned to the pixel
        reference = ops.develop(shot.mosaic[0], ops.Camera(settings.matrix, settings.gains), quality=None)
        if settings.look is not None:
            field = look_field(settings.look, bounds, read_places(plan))
            reference = jnp.stack(ops.apply_look(jnp.unstack(reference, axis=-1), settings.look, field), -1)
    return shot._replace(reference=None if reference is None else reference[None])
