"""A look: the map from a neutral rendering to a camera's or a retoucher's. `look.fit` fits one."""

import itertools
from collections.abc import Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from rawsr_jax.ops.color import Values, mix_planes, namespace
from rawsr_jax.runtime.hints import settle

KNOTS = 14
NODES = 13  # a side, of the grid that spans the picture
_HUES = np.pi * np.arange(6) / 6


class Look(NamedTuple):
    """Three stages, on encoded RGB in 0..1."""

    knots: Values  # (KNOTS,) where the tone curve bends, from 0
    bends: Values  # (KNOTS,) how much its slope changes there
    colors: Values  # (3, 26) weights of `color_terms`
    grid: Values  # (NODES, NODES, 3, 5) weights of `local_terms`, added to that

    def cropped(self, top: int, left: int, height: int, width: int, shape: Sequence[int]) -> Look:
        """Nearly the same look for a part of a picture of `shape`. On the host."""
        nodes = np.linspace(0, 1, NODES)
        field = look_field(self.grid, (top + nodes * height) / shape[0], (left + nodes * width) / shape[1])
        return self._replace(grid=field.transpose(2, 3, 0, 1).astype(np.float32))


def tone_curve(plane: Values, knots: Values, bends: Values) -> Values:
    """A piecewise-linear curve through zero, clipped to 0..1."""
    xp = namespace(plane)
    return xp.clip(sum(bend * xp.maximum(plane - knot, 0) for knot, bend in zip(knots, bends)), 0, 1)


def color_terms(planes: Sequence[Values]) -> list[Values]:
    """The 20 terms of a cubic in RGB, from the constant up, and 6 that bend between hues."""
    red, green, blue = centred = [plane - 0.5 for plane in planes]
    terms = [red * 0 + 1, *centred]
    terms += [a * b for a, b in itertools.combinations_with_replacement(centred, 2)]
    terms += [a * b * c for a, b, c in itertools.combinations_with_replacement(centred, 3)]
    warm, verdant = 0.71 * (red - blue), 0.41 * (2 * green - red - blue)
    return terms + [abs(float(np.cos(hue)) * warm + float(np.sin(hue)) * verdant) for hue in _HUES]


def local_terms(planes: Sequence[Values]) -> list[Values]:
    """What may vary over the picture: offset, contrast, curvature and two axes of colour."""
    red, green, blue = planes
    light = (red + green + blue) / 3 - 0.5
    return [light * 0 + 1, light, light * light, red - green, blue - green]


def node_weights(position: Values) -> Values:
    """(N,) places along an axis, 0..1 over the picture, to (N, NODES) weights of a smooth spline."""
    xp = namespace(position)
    distance = xp.abs(xp.clip(position, 0, 1)[:, None] * (NODES - 1) - xp.arange(NODES))
    weights = xp.maximum(1.5 - distance, 0) ** 2 - 3 * xp.maximum(0.5 - distance, 0) ** 2
    return weights / weights.sum(1, keepdims=True)


def look_field(grid: Values, rows: Values, columns: Values) -> Values:
    """(3, 5, H, W) local weights at those places."""
    xp = namespace(rows)
    options = {"precision": "highest"} if xp is jnp else {"optimize": True}
    return xp.einsum("yi,ijct,xj->ctyx", node_weights(rows), grid, node_weights(columns), **options)


def apply_look(neutral: Sequence[Values], look: Look, field: Values) -> list[Values]:
    """Give three neutral planes a look. Each of `field`'s planes, from `look_field`, must broadcast with them."""
    xp = namespace(neutral[0])
    neutral, knots, bends = settle(list(neutral)), list(look.knots), list(look.bends)
    toned = settle([tone_curve(plane, knots, bends) for plane in neutral])
    colored = mix_planes(color_terms(toned), look.colors)
    planes = settle([plane + change for plane, change in zip(colored, mix_planes(local_terms(toned), field))])
    # What the sensor saw as white stays free of tint, whatever the fit would extrapolate.
    grey = sum(planes) / 3
    keep = xp.minimum((1 - xp.minimum(xp.minimum(neutral[0], neutral[1]), neutral[2])) * 40, 1)
    return [xp.clip(grey + (plane - grey) * keep, 0, 1) for plane in planes]


def apply_look_to_image(neutral: Values, look: Look) -> Values:
    """Give a whole (H, W, 3) neutral rendering a look."""
    xp = namespace(neutral)
    field = look_field(look.grid, *((xp.arange(n, dtype=neutral.dtype) + 0.5) / n for n in neutral.shape[:2]))
    return xp.stack(apply_look([neutral[..., c] for c in range(3)], look, field), -1)


def draw_look(key: jax.Array) -> Look:
    """A picture style: brighter or darker, with more or less contrast and saturation, and uneven over the frame."""
    style_key, color_key, grid_key = jax.random.split(key, 3)
    gamma, contrast, saturation = jax.random.uniform(
        style_key, (3,), minval=np.array([0.65, 0, 0.7]), maxval=np.array([1.15, 0.8, 1.4])
    )
    nodes = np.linspace(0, 1, KNOTS + 1)
    lifted = nodes**gamma
    slopes = jnp.diff(lifted + contrast * (lifted * lifted * (3 - 2 * lifted) - lifted)) * KNOTS
    matrix = saturation * np.eye(3) + (1 - saturation) / 3 + 0.02 * jax.random.normal(color_key, (3, 3))
    colors = jnp.zeros((3, 26)).at[:, 0].set(0.5).at[:, 1:4].set(matrix)
    gain = jax.image.resize(0.05 * jax.random.normal(grid_key, (2, 2)), (NODES, NODES), "linear")[..., None, None]
    return Look(
        jnp.asarray(nodes[:-1]),
        jnp.diff(slopes, prepend=0),
        colors,
        gain * jnp.ones((3, 1)) * np.array([0.5, 1, 0, 0, 0]),
    )
