"""Sliding solved windows over an image, in tiles."""

import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from rawsr_jax import ops
from rawsr_jax.frame import Box
from rawsr_jax.interpolator.line_levels import Lines
from rawsr_jax.interpolator.window_filters import CONTRAST_FACTORS, Adaptation, Piece
from rawsr_jax.runtime.hints import settle
from rawsr_jax.runtime.tiler import Tiles, paste

_TILE_SIDE = 768  # output pixels
_LEAST_DETAIL = 0.1  # of the noise variance


class Filters(NamedTuple):
    """What a tile's program needs."""

    mean: Any  # (C,)
    basis: Any  # (C, C)
    weights: tuple[Any, ...]  # one for each component
    adaptation: Adaptation | None

    @property
    def reach(self) -> int:
        """The steps that a tile reads to each side. Contrast is measured over two."""
        extremes = self.adaptation.extremes if self.adaptation else ()
        return max(2 * bool(extremes), *(len(weights) // 2 for weights in (*self.weights, *extremes)))


def slide(pieces: Sequence[Piece], lines: Lines | None, filters: Filters, scale: int, dtype: str) -> np.ndarray:
    """The first of `pieces` enlarged, plus any `lines`. The others surround it."""
    (height, width, channels), halo = pieces[0].values.shape, 2 * filters.reach
    tile = _TILE_SIDE // scale // 2 * 2
    filters = jax.device_put(jax.tree.map(lambda x: np.asarray(x, np.float32), filters))

    def compute(top: int, left: int) -> np.ndarray:
        window = np.zeros((tile + 2 * halo, tile + 2 * halo, channels), np.float32)
        for piece in pieces:
            paste(window, piece.values, piece.top - top // scale + halo, piece.left - left // scale + halo)
        return np.asarray(_tile(window, lines and lines.within(top, left, tile * scale), filters, scale, dtype))

    return Tiles(compute, tile * scale, channels, dtype).pixels(Box(0, 0, width * scale, height * scale))


def to_type(values: Array, dtype: str) -> Array:
    """Rounded and clipped, if the type is whole."""
    if dtype.startswith("uint"):
        return jnp.clip(values + 0.5, 0, np.iinfo(dtype).max).astype(dtype)
    return values.astype(jax.dtypes.canonicalize_dtype(dtype))


@functools.partial(jax.jit, static_argnums=(3, 4))
def _tile(window: Array, lines: Lines | None, filters: Filters, scale: int, dtype: str) -> Array:
    components = ops.mix_planes([window[..., c] - filters.mean[c] for c in range(window.shape[-1])], filters.basis)
    components = settle(components)
    planes = [_filtered(plane, weights, filters.reach) for plane, weights in zip(components, filters.weights)]
    if filters.adaptation:
        planes[0] = _adapted(planes[0], components[0], filters.adaptation, filters.reach)
    planes = [plane + filters.mean[c] for c, plane in enumerate(ops.mix_planes(planes, filters.basis.T))]
    if lines:
        planes = list(map(jnp.add, planes, ops.rgb_to_planes(lines.rows[:, None] + lines.columns, 2 * scale)))
    return ops.planes_to_rgb(settle([to_type(plane, dtype) for plane in planes]), 2 * scale)


def _adapted(estimate: Array, plane: Array, adaptation: Adaptation, reach: int) -> Array:
    """Squeeze the prior along each edge, and under noise, scale it to each place's contrast."""
    shares = ops.steering_shares(settle(_structure(_near(plane, 1, reach))), adaptation.faint)
    change = sum(share[..., None] * _filtered(plane, w, reach) for share, w in zip(shares, adaptation.steering))
    if adaptation.extremes:
        energy = ops.binomial(settle(_structure(_near(plane, 2, reach))[:1])[0])
        calm = jnp.log(adaptation.detail / jnp.maximum(energy - adaptation.noise, _LEAST_DETAIL * adaptation.noise))
        shares = settle([jnp.clip(calm / np.log(factor), 0, 1) for factor in CONTRAST_FACTORS])
        for share, weights in zip(shares, adaptation.extremes):
            change += share[..., None] * (_filtered(plane, weights, reach) - estimate)
    return estimate + change


def _structure(plane: Array) -> list[Array]:
    """The structure tensor for each 2x2 step of a plane, less one step on each side, by Roberts's cross."""
    a, b, c, d = (plane[1 + y : len(plane) - 2 + y, 1 + x : plane.shape[1] - 2 + x, None] for y, x in np.ndindex(2, 2))
    rising, falling = (b - c) / 8**0.5, (d - a) / 8**0.5
    window = functools.partial(ops.window_mean, taps=[(1, 1.5, 1)] * 2, step=ops.WINDOW_STEP)
    return ops.structure_tensor(falling - rising, falling + rising, window)


def _filtered(plane: Array, weights: Array, reach: int) -> Array:
    near = _near(plane, len(weights) // 2, reach)
    return ops.convolve_packed(ops.space_to_depth(near[None, ..., None], *ops.WINDOW_STEP), weights)[0]


def _near(plane: Array, wanted: int, reach: int) -> Array:
    inner = slice(2 * (reach - wanted), len(plane) - 2 * (reach - wanted))
    return plane[inner, inner]
