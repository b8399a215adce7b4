"""A 3x3 convolution in half the multiplications: Winograd's F(4, 3) down the rows (Lavin and Gray, 2016).

Six 1x3 convolutions give four rows, where twelve would be needed. Doing the same to each of those, across the columns,
halves the products again. That moves twice the data, so it pays only in a layer with many inputs.
"""

import functools
from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from rawsr_jax.ops.color import Values
from rawsr_jax.runtime.hints import settle

# fmt: off
_INPUT = np.array([[4,  0, -5,  0, 1, 0],
                   [0, -4, -4,  1, 1, 0],
                   [0,  4, -4, -1, 1, 0],
                   [0, -2, -1,  2, 1, 0],
                   [0,  2, -1, -2, 1, 0],
                   [0,  4,  0, -5, 0, 1]])
_KERNEL = np.array([[ 6,  0,  0],
                    [-4, -4, -4],
                    [-4,  4, -4],
                    [ 1,  2,  4],
                    [ 1, -2,  4],
                    [ 0,  0, 24]]) / 24
_OUTPUT = np.array([[1, 1,  1, 1,  1, 0],
                    [0, 1, -1, 2, -2, 0],
                    [0, 1,  1, 4,  4, 0],
                    [0, 1, -1, 8, -8, 1]], np.float32)
# fmt: on
_BOTH_WAYS_FROM = 32  # input channels


@functools.partial(jax.custom_vjp, nondiff_argnums=(2,))
def convolve_3x3(x: Array, kernel: Array, border: int) -> Array:
    """(B, H, W, C) with a `border` of zeros, under a (3, 3, C, D) kernel."""
    return _forward(x, kernel, border)[0]


def prepared(kernel: np.ndarray) -> list[np.ndarray]:
    """The six (3 or 6, C, D) rows of taps for `convolve_prepared`. Made on the host, they need no compiling."""
    rows = _combine(_KERNEL, list(kernel))
    return [np.stack(_combine(_KERNEL, list(row))) for row in rows] if kernel.shape[2] >= _BOTH_WAYS_FROM else rows


def convolve_prepared(x: Array, rows: list[Array], border: int) -> Array:
    """`convolve_3x3` under a `prepared` kernel."""
    return _convolve(x, rows, border)[0]


def _forward(x: Array, kernel: Array, border: int) -> tuple[Array, tuple[list[Array], Array]]:
    result, inputs = _convolve(x, _combine(_KERNEL, list(kernel)), border)
    return result, (inputs, kernel)


def _convolve(x: Array, kernel_rows: list[Array], border: int) -> tuple[Array, list[Array]]:
    (height, width), both_ways = (side + 2 * border - 2 for side in x.shape[1:3]), len(kernel_rows[0]) == 6
    x = jnp.pad(x, ((0, 0), (border, border + -height % 4), (border, border + -width % 4 * both_ways), (0, 0)))
    inputs = settle(_combine(_INPUT, _sixes(x, 1)))
    products = settle(list(map(_across_columns if both_ways else _along_rows, inputs, kernel_rows)))
    return _fours(products, 1)[:, :height, :width], inputs


def _backward(border: int, kept: tuple[list[Array], Array], slope: Array) -> tuple[Array, Array]:
    """The input's gradient is one more such convolution, which is quicker than undoing each step of `_forward`."""
    (inputs, kernel), (slope,) = kept, settle([slope])
    to_input = convolve_3x3(slope, kernel[::-1, ::-1].swapaxes(2, 3), 2 - border)
    slope = jnp.pad(slope, ((0, 0), (0, -slope.shape[1] % 4), (0, 0), (0, 0)))
    slopes = settle(_combine(_OUTPUT.T, [slope[:, i::4] for i in range(4)]))
    taps = [
        jax.vjp(functools.partial(_along_rows, part), kernel[0])[1](other)[0] for part, other in zip(inputs, slopes)
    ]
    return settle([to_input])[0], jnp.stack(_combine(_KERNEL.T, settle(taps)))


convolve_3x3.defvjp(_forward, _backward)


def _along_rows(x: Array, taps: Array) -> Array:
    return jax.lax.conv_general_dilated(x, taps[None], (1, 1), "VALID", dimension_numbers=("NHWC", "HWIO", "NHWC"))


def _across_columns(x: Array, matrices: Array) -> Array:
    """`_along_rows` as six matrix products. One row of taps goes at a time, so that its data stay in the cache."""
    (inputs,) = settle([_mixed(_INPUT, _sixes(x, 2), 0)])
    (products,) = settle([inputs.reshape(6, -1, x.shape[-1]) @ matrices])
    return _fours(list(products.reshape(*inputs.shape[:-1], -1)), 2)


def _sixes(x: Array, axis: int) -> list[Array]:
    """The six values from which each four results come, along an axis."""
    return [jax.lax.slice_in_dim(x, n, x.shape[axis] - 5 + n, 4, axis) for n in range(6)]


def _fours(products: Sequence[Array], axis: int) -> Array:
    """The results of six products, interleaved along an axis."""
    shape = products[0].shape
    return _mixed(_OUTPUT, products, axis + 1).reshape(*shape[:axis], -1, *shape[axis + 1 :])


def _mixed(matrix: np.ndarray, parts: Sequence[Array], axis: int) -> Array:
    """`_combine` along a new axis. XLA makes one vectorised loop of this, and not of a stack."""
    columns = matrix.T.reshape(*matrix.T.shape, *[1] * (parts[0].ndim - axis)).astype(np.float32)
    return functools.reduce(jnp.add, (jnp.expand_dims(part, axis) * shares for part, shares in zip(parts, columns)))


def _combine(matrix: np.ndarray, parts: Sequence[Values]) -> list[Values]:
    return [sum(float(share) * part for share, part in zip(row, parts) if share) for row in matrix]
