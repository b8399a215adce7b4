"""Sliding solved windows over an image, in tiles."""

import functools
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from rawsr_jax import ops
from rawsr_jax.engine.lines import Lines
from rawsr_jax.engine.windows import CONTRAST_FACTORS, Adaptation, Piece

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
    result, tile = np.empty((height * scale, width * scale, channels), dtype), _TILE_SIDE // scale // 2 * 2
    filters = jax.device_put(jax.tree.map(lambda x: np.asarray(x, np.float32), filters))

    def paint(corner: tuple[int, int]) -> None:
        top, left = corner
        window = np.zeros((tile + 2 * halo, tile + 2 * halo, channels), np.float32)
        for piece in pieces:
            y, x = piece.top - top + halo, piece.left - left + halo
            part = piece.values[max(-y, 0) : max(len(window) - y, 0), max(-x, 0) : max(len(window) - x, 0)]
            window[max(y, 0) : max(y, 0) + part.shape[0], max(x, 0) : max(x, 0) + part.shape[1]] = part
        target = result[top * scale : (top + tile) * scale, left * scale : (left + tile) * scale]
        near = lines and lines.within(top * scale, left * scale, tile * scale)
        target[:] = np.asarray(_tile(window, near, filters, scale, dtype))[: target.shape[0], : target.shape[1]]

    with ThreadPoolExecutor(2) as pool:
        list(pool.map(paint, [(top, left) for top in range(0, height, tile) for left in range(0, width, tile)]))
    return result


def to_type(values: Array, dtype: str) -> Array:
    """Rounded and clipped, if the type is whole."""
    if dtype.startswith("uint"):
        return jnp.clip(values + 0.5, 0, np.iinfo(dtype).max).astype(dtype)
    return values.astype(jax.dtypes.canonicalize_dtype(dtype))


@functools.partial(jax.jit, static_argnums=(3, 4))
def _tile(window: Array, lines: Lines | None, filters: Filters, scale: int, dtype: str) -> Array:
    components = ops.mix_planes([window[..., c] - filters.mean[c] for c in range(window.shape[-1])], filters.basis)
    components = ops.settle(components)
    planes = [_filtered(plane, weights, filters.reach) for plane, weights in zip(components, filters.weights)]
    if filters.adaptation:
        planes[0] = _adapted(planes[0], components[0], filters.adaptation, filters.reach)
    planes = [plane + filters.mean[c] for c, plane in enumerate(ops.mix_planes(planes, filters.basis.T))]
    if lines:
        planes = list(map(jnp.add, planes, ops.rgb_to_planes(lines.rows[:, None] + lines.columns, 2 * scale)))
    return ops.planes_to_rgb(ops.settle([to_type(plane, dtype) for plane in planes]), 2 * scale)


def _adapted(estimate: Array, plane: Array, adaptation: Adaptation, reach: int) -> Array:
    """Squeeze the prior along each edge, and under noise, scale it to each place's contrast."""
    *direction, energy = ops.settle(ops.structure_tensor(_near(plane, 1, reach)))
    change = sum(
        (term / (energy + adaptation.faint))[..., None] * _filtered(plane, weights, reach)
        for term, weights in zip(direction, adaptation.steering)
    )
    if adaptation.extremes:
        (energy,) = ops.settle(ops.structure_tensor(_near(plane, 2, reach))[-1:])
        energy = energy[:-2] + 2 * energy[1:-1] + energy[2:]
        energy = (energy[:, :-2] + 2 * energy[:, 1:-1] + energy[:, 2:]) / 16
        calm = jnp.log(adaptation.detail / jnp.maximum(energy - adaptation.noise, _LEAST_DETAIL * adaptation.noise))
        shares = ops.settle([jnp.clip(calm / np.log(factor), 0, 1) for factor in CONTRAST_FACTORS])
        for share, weights in zip(shares, adaptation.extremes):
            change += share[..., None] * (_filtered(plane, weights, reach) - estimate)
    return estimate + change


def _filtered(plane: Array, weights: Array, reach: int) -> Array:
    near = _near(plane, len(weights) // 2, reach)
    return ops.convolve_packed(ops.space_to_depth(near[None, ..., None], *ops.WINDOW_STEP), weights)[0]


def _near(plane: Array, wanted: int, reach: int) -> Array:
    inner = slice(2 * (reach - wanted), len(plane) - 2 * (reach - wanted))
    return plane[inner, inner]
