"""A convolution's gradient for its kernel, as one matrix product in bfloat16.

XLA's own takes twice as long as the convolution, or more. With bfloat16 instructions this takes less than it.
"""

import functools
from collections.abc import Callable

import einops
import jax
import jax.numpy as jnp
from jax import Array


def with_rounded_gradient(convolve: Callable[[Array, Array], Array], x: Array, kernel: Array) -> Array:
    """`convolve(x, kernel)`, for (B, H, W, C) and (K, K, C, D), with a stride of 1 and an equal border of zeros."""
    return _attach(convolve(x, jax.lax.stop_gradient(kernel)), x, kernel, len(kernel))


@functools.partial(jax.custom_vjp, nondiff_argnums=(3,))
def _attach(result: Array, x: Array, kernel: Array, size: int) -> Array:
    return result


def _forward(result: Array, x: Array, kernel: Array, size: int) -> tuple[Array, Array]:
    return result, x.astype(jnp.bfloat16)


def _backward(size: int, x: Array, slope: Array) -> tuple[Array, None, Array]:
    """Shifting the input down the rows and the slope along them gives K x K taps from 2K copies."""
    rows, columns = slope.shape[1], x.shape[2]
    border = (rows + size - 1 - x.shape[1]) // 2
    x = jnp.pad(x, ((0, 0), (border, border), (0, 0), (0, 0)))
    wide = jnp.pad(slope.astype(jnp.bfloat16), ((0, 0), (0, 0), (size - 1 - border,) * 2, (0, 0)))
    inputs = jnp.concatenate([x[:, i : i + rows] for i in range(size)], -1)
    slopes = jnp.concatenate([wide[:, :, j : j + columns] for j in reversed(range(size))], -1)
    inputs, slopes = (part.reshape(-1, part.shape[-1]) for part in (inputs, slopes))
    taps = jnp.einsum("pc,pd->cd", inputs, slopes, preferred_element_type=jnp.float32)
    return slope, None, einops.rearrange(taps, "(i c) (j d) -> i j c d", i=size, j=size)


_attach.defvjp(_forward, _backward)
