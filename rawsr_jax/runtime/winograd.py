"""A 3x3 convolution in half the multiplications: Winograd's F(4, 3) down the rows (Lavin and Gray, 2016).

Six 1x3 convolutions give four rows, where twelve would be needed. Doing the same across the columns saves more
products, and loses as much in moving data.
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


@functools.partial(jax.custom_vjp, nondiff_argnums=(2,))
def convolve_3x3(x: Array, kernel: Array, border: int) -> Array:
    """(B, H, W, C) with a `border` of zeros, under a (3, 3, C, D) kernel."""
    return _forward(x, kernel, border)[0]


def prepared(kernel: Values) -> list[Values]:
    """The six (3, C, D) rows of taps for `convolve_prepared`. Made on the host, they need no compiling."""
    return _combine(_KERNEL, list(kernel))


def convolve_prepared(x: Array, rows: list[Array], border: int) -> Array:
    """`convolve_3x3` under a `prepared` kernel."""
    return _convolve(x, rows, border)[0]


def _forward(x: Array, kernel: Array, border: int) -> tuple[Array, tuple[list[Array], Array]]:
    result, inputs = _convolve(x, prepared(kernel), border)
    return result, (inputs, kernel)


def _convolve(x: Array, kernel_rows: list[Array], border: int) -> tuple[Array, list[Array]]:
    height = x.shape[1] + 2 * border - 2
    rows = -(-height // 4) * 4
    x = jnp.pad(x, ((0, 0), (border, border + rows - height), (border, border), (0, 0)))
    inputs = settle(_combine(_INPUT, [x[:, i : i + rows - 3 : 4] for i in range(6)]))
    products = [_along_rows(part, taps) for part, taps in zip(inputs, kernel_rows)]
    fours = sum(product[:, :, None] * share[:, None, None] for product, share in zip(settle(products), _OUTPUT.T))
    return jnp.reshape(fours, (len(x), rows, -1, products[0].shape[-1]))[:, :height], inputs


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


def _combine(matrix: np.ndarray, parts: Sequence[Values]) -> list[Values]:
    return [sum(float(share) * part for share, part in zip(row, parts) if share) for row in matrix]
