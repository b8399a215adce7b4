"""Irani and Peleg's back-projection, for pixels that are each the mean light of 2x2 of the result's."""

import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from rawsr_jax.ops.cfa import double_plane, halve_plane
from rawsr_jax.ops.color import linear_to_root, root_to_linear

_FULL = 0.999  # of white, which leaves room for rounding


def back_project(plane: Array, measured: Array, white: Array, step: ArrayLike) -> Array:
    """Move a (..., 16) plane by `step` of the way to agreement with its (..., 4) `measured` pixels, all in root units.

    A pixel at the linear value `white` says only that the light was at least so much.
    """
    error = measured - linear_to_root(halve_plane(root_to_linear(plane)))
    error = jnp.where(measured < linear_to_root(_FULL * white), error, jnp.maximum(error, 0))
    return plane + double_plane(error * step)
