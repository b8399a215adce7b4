"""The steps of the tile program that come before restoration."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from rawsr_jax import ops
from rawsr_jax.frame import between_nodes
from rawsr_jax.pipeline.plan import Plan, Settings, across, middle, read_places
from rawsr_jax.runtime.hints import settle
from rawsr_jax.sampling import RGGB


def mended(plan: Plan, settings: Settings, window: Array, bounds: Array) -> Array:
    """A tile with its halo, rid of bad pixels, fringes and unequal greens, and cut to `plan.reach` around."""
    if plan.mend:
        window = ops.remove_hot_pixels(window[..., 0], settings.noise, plan.sampling.period)[..., None]
    if plan.color_halo:
        window = _in_agreement(plan, settings, middle(window, plan.tile + 2 * (plan.reach + plan.color_halo)), bounds)
    return middle(window, plan.tile + 2 * plan.reach)


def _in_agreement(plan: Plan, settings: Settings, window: Array, bounds: Array) -> Array:
    """The window with red and blue moved onto green, and with its greens made equal."""
    (window,), size, gains = settle([window]), plan.tile + 2 * plan.reach, settings.gains * settings.lift
    places = (np.arange(len(window)) - plan.reach - plan.color_halo + 0.5) / plan.tile
    y, x = ((2 * along - 1) * half for along, half in zip(across(bounds, places), settings.half_size))
    moved = jax.lax.cond(
        settings.fringes.any(),
        lambda: middle(ops.remove_fringes(window, plan.sampling.cell, gains, settings.fringes, y, x), size),
        lambda: middle(window, size),
    )
    if plan.sampling.cell != RGGB:
        return moved
    return settle([moved - middle(ops.green_imbalance(window[..., 0], settings.noise)[..., None], size)])[0]


def evenly_balanced(plan: Plan, settings: Settings, window: Array, bounds: Array) -> tuple[Array, Array]:
    """The window with the part of its shading that is colour, and the gains that then balance all of it.

    Restoration needs greys to be grey. The rest of the shading waits, so that noise and saturation stay even.
    """
    tints = color_shading(settings)
    most = tints.max((1, 2))
    if plan.shaded:
        planes = [between_nodes(nodes, *across(bounds, read_places(plan))) for nodes in tints / most[:, None, None]]
        if cell := plan.sampling.cell:
            planes = [jnp.select([ops.site_colors(cell, window.shape) == c for c in range(len(planes))], planes)]
        (window,) = settle([window * jnp.stack(planes, -1)])
    return window, settings.gains * most


def color_shading(settings: Settings) -> Array:
    """Each colour's shading over green's, or over the only one."""
    return settings.shading / settings.shading[min(len(settings.shading) - 1, 1)]
