"""Following edges: a prior is squeezed along the local direction, which a structure tensor gives.

A filter is taken as linear in the prior's two squeezes, so two more convolutions serve every direction.
"""

from collections.abc import Callable, Sequence

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from rawsr_jax.runtime.hints import settle


def steering_filters(weights: Callable[[Array, Array], Array], squeeze: float) -> Array:
    """(2, ...) change of `weights(along_axes, along_diagonals)` with each, by the secant from -squeeze to squeeze."""
    found = jax.vmap(weights)(*(squeeze * np.vstack([np.eye(2), -np.eye(2)]).T))
    return (found[:2] - found[2:]) / 2


def structure_tensor(dy: Array, dx: Array, window: Callable[[Array], Array]) -> list[Array]:
    """From (H, W, C) differences, a `window`'s means of the squared gradient and of its two terms of direction."""
    terms = [dx * dx + dy * dy, dx * dx - dy * dy, 2 * dx * dy]
    return [window(plane) for plane in settle([term.mean(-1) for term in terms])]


def steering_shares(tensor: Sequence[Array], faint: Array) -> list[Array]:
    """How much of each of the `steering_filters` a place takes. A squared gradient of `faint` takes half."""
    energy, *direction = tensor
    return [term / (energy + faint) for term in direction]


def window_mean(plane: Array, taps: Sequence[Sequence[float]], step: Sequence[int]) -> Array:
    """A weighted mean along the rows and then the columns, taken once a step wherever its `taps` fit whole."""
    for axis, (weights, size) in enumerate(zip(taps, step)):
        last = plane.shape[axis] - len(weights) + 1
        parts = (jax.lax.slice_in_dim(plane, i, i + last, size, axis) for i in range(len(weights)))
        (plane,) = settle([sum(float(weight / sum(weights)) * part for weight, part in zip(weights, parts))])
    return jnp.asarray(plane)
