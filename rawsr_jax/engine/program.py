"""The one compiled program that turns a window of the sensor into finished pixels."""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from rawsr_jax import ops
from rawsr_jax.engine.focus import BlurField
from rawsr_jax.engine.traces import StoredJit
from rawsr_jax.frame import RGGB
from rawsr_jax.models import Shot, Softening, Upscaler
from rawsr_jax.models.base import centre_crop


@dataclass(frozen=True)
class Plan:
    """All that decides the program. Frames with the same plan share one compilation."""

    sampling: ops.Sampling
    model: Upscaler | None  # None for the Bayesian solve alone
    blend: bool  # of the two
    tile: int  # raw pixels a side
    dtype: str
    camera_rgb: bool = False  # no white balance, matrix, clipping or curve: for a DNG
    shaded: bool = False  # whether the frame's shading varies over it
    look_gamma: float | None = None
    output_gamma: float | None = None

    @property
    def mend(self) -> bool:
        """Whether to remove bad pixels: only where each pixel is one site of the sensor."""
        return self.sampling.cell is not None or self.sampling.channels == 1

    @property
    def stride(self) -> int:
        """Tiles start on multiples of this."""
        return math.lcm(*ops.sensor_window(self.sampling)[0], self.model.stride if self.model else 1)

    @property
    def reach(self) -> int:
        """Raw pixels that restoration reads around a tile."""
        step, reach = ops.sensor_window(self.sampling)
        own = self.model.halo + ops.AHD_HALO * self.model.needs_reference if self.model else 0
        return -(-max(own, reach * max(step)) // self.stride) * self.stride

    @property
    def color_halo(self) -> int:
        """Raw pixels that bringing the colours into agreement takes. It needs red, green and blue."""
        return max(ops.FRINGE_HALO, ops.GREEN_HALO) * (self.sampling.channels == 3)

    @property
    def halo(self) -> int:
        """Raw pixels that the program reads around a tile."""
        return self.reach + self.color_halo + (max(ops.sensor_window(self.sampling)[0]) + 1) * self.mend


class Settings(NamedTuple):
    """The numbers that differ between frames."""

    gains: Any  # (C,) white balance
    exposure: Any
    noise: Any
    fringes: Any
    blur: BlurField
    half_size: Any  # (2,) half the picture's height and width, in half-diagonals
    shading: Any  # (C, 49, 49), as in `Frame`; for a DNG, at most 1
    white: Any
    matrix: Any  # (3, C) white-balanced values to the look's linear RGB
    look: ops.Look | None
    output_matrix: Any  # from the look's linear RGB to the output's, or None if the spaces are the same
    strength: Any
    filters: Any
    variables: Any


@StoredJit
def render_tile(
    plan: Plan, settings: Settings, window: Array, bounds: Array, reference: Array | None
) -> tuple[Array, Array]:
    """A tile with its halo to (2 tile, 2 tile, 3) pixels, and whether all are finite.

    `bounds` (2, 2) gives the tile's two ends along y and x, as fractions of the picture.
    """
    if plan.mend:
        window = ops.remove_bad_pixels(window[..., 0], settings.noise, ops.sensor_window(plan.sampling)[0])[..., None]
    if plan.color_halo:
        window = _in_agreement(plan, settings, _middle(window, plan.tile + 2 * (plan.reach + plan.color_halo)), bounds)
    window = _middle(window, plan.tile + 2 * plan.reach)
    restored, (balanced, gains) = [], _evenly_balanced(plan, settings, window, bounds)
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
        planes = ops.settle(ops.rgb_to_planes(_middle(rgb, 2 * plan.tile)))
        finite &= jnp.isfinite(sum(plane.sum() for plane in planes))
        if linear:
            planes = [p * (1 / tint) for p, tint in zip(planes, _at_blocks(plan, _tints(settings), bounds))]
            planes = _at_least_full(plan, settings, planes, _middle(window, plan.tile + 2 * ops.SATURATION_HALO))
        results.append(_finish(plan, settings, planes, bounds) if linear else _convert(plan, settings, planes))
    planes = [a + settings.strength * (b - a) for a, b in zip(*results)] if plan.blend else results[0]
    if plan.dtype != "float32":
        planes = [(jnp.clip(plane, 0, 1) * np.iinfo(plan.dtype).max + 0.5).astype(plan.dtype) for plane in planes]
    return ops.planes_to_rgb(ops.settle(planes)), finite


def _in_agreement(plan: Plan, settings: Settings, window: Array, bounds: Array) -> Array:
    """The window with red and blue moved onto green, and with its greens made equal."""
    (window,), size, gains = ops.settle([window]), plan.tile + 2 * plan.reach, settings.gains * settings.exposure
    places = (np.arange(len(window)) - plan.reach - plan.color_halo + 0.5) / plan.tile
    y, x = ((2 * along - 1) * half for along, half in zip(_across(bounds, places), settings.half_size))
    moved = jax.lax.cond(
        settings.fringes.any(),
        lambda: _middle(ops.remove_fringes(window, plan.sampling.cell, gains, settings.fringes, y, x), size),
        lambda: _middle(window, size),
    )
    if plan.sampling.cell != RGGB:
        return moved
    return ops.settle([moved - _middle(ops.green_imbalance(window[..., 0], settings.noise)[..., None], size)])[0]


def _evenly_balanced(plan: Plan, settings: Settings, window: Array, bounds: Array) -> tuple[Array, Array]:
    """The window with the part of its shading that is colour, and the gains that then balance all of it.

    Restoration needs greys to be grey. The rest of the shading waits, so that noise and saturation stay even.
    """
    tints = _tints(settings)
    most = tints.max((1, 2))
    if plan.shaded:
        planes = [_between_nodes(nodes, *_across(bounds, _places(plan))) for nodes in tints / most[:, None, None]]
        if cell := plan.sampling.cell:
            planes = [jnp.select([ops.site_colors(cell, window.shape) == c for c in range(len(planes))], planes)]
        (window,) = ops.settle([window * jnp.stack(planes, -1)])
    return window, settings.gains * most


def _tints(settings: Settings) -> Array:
    """Each colour's shading over green's, or over the only one."""
    return settings.shading / settings.shading[min(len(settings.shading) - 1, 1)]


def _run_model(
    plan: Plan, model: Upscaler, settings: Settings, mosaic: Array, bounds: Array, reference: Array | None
) -> Array:
    shot = Shot(mosaic[None], settings.gains[None] * settings.exposure, settings.noise[None])
    if model.estimates_blur:
        places = _across(bounds, (np.arange(0, len(mosaic), 2) - plan.reach + 1) / plan.tile)
        softening = Softening(settings.blur.softest[None], _between_nodes(settings.blur.shares, *places)[None])
        shot = shot._replace(blur=settings.blur.sharpest[None], softening=softening)
    if not model.linear_output:  # it renders by itself, so it must see the rest of the shading
        scale = _between_nodes(settings.shading[1], *_across(bounds, _places(plan)))
        mosaic = jnp.minimum(ops.lift_to_white(mosaic * scale, settings.white), 1)
        shot = shot._replace(mosaic=mosaic[None])
    if model.needs_reference and reference is None:  # rendered here, since a camera's JPEG is not aligned to the pixel
        reference = ops.develop(mosaic, ops.Camera(settings.matrix, settings.gains), quality=None)
        if settings.look is not None:
            field = _field(settings.look, bounds, _places(plan))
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
    scales = _at_blocks(plan, settings.shading, bounds)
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
    return ops.look_field(look.grid, *_across(bounds, places))


def _at_blocks(plan: Plan, nodes: Array, bounds: Array) -> list[Array]:
    """(C, N, N) shading, for each colour's plane of the result."""
    if not plan.shaded:
        return list(nodes[:, 0, 0])
    places = _across(bounds, np.arange(1, plan.tile, 2) / plan.tile)
    return ops.settle([_between_nodes(plane, *places)[..., None] for plane in nodes])


def _places(plan: Plan) -> np.ndarray:
    """The rows or columns that restoration reads, as fractions of the tile."""
    return (np.arange(-plan.reach, plan.tile + plan.reach) + 0.5) / plan.tile


def _between_nodes(nodes: Array, y: Array, x: Array) -> Array:
    """(N, N) values that span the picture, at (len(y), len(x)) fractions of it."""
    steps = np.arange(len(nodes))
    down, across = (jnp.maximum(1 - jnp.abs(at.clip(0, 1)[:, None] * steps[-1] - steps), 0) for at in (y, x))
    return jnp.einsum("yi,ij,xj->yx", down, nodes, across, precision="highest")


def _across(bounds: Array, places: np.ndarray) -> list[Array]:
    """Fractions of the tile, as fractions of the picture along y and x."""
    return [start + places * (end - start) for start, end in bounds]


def _middle(image: Array, size: int) -> Array:
    return centre_crop(image[None], size, size)[0]
