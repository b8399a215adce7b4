"""The layers of the paper's network and its baselines: a bias, same padding and Xavier initialisation throughout."""

from dataclasses import dataclass
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from rawsr_jax.models.feature_maps import shuffle


@dataclass(frozen=True)
class Layers:
    """Makes layers inside a compact module. They compute in `dtype`; their parameters stay float32."""

    dtype: str = "float32"
    slope: float = 0.2  # of the activation below zero

    def linear(self, x: Array, features: int, size: int = 3, **options: Any) -> Array:
        """A convolution alone."""
        options = {"kernel_init": nn.initializers.xavier_uniform(), **options}
        return nn.Conv(features, (size, size), dtype=self.dtype, **options)(x)

    def conv(self, x: Array, features: int, size: int = 3, **options: Any) -> Array:
        """A convolution and the activation."""
        return nn.leaky_relu(self.linear(x, features, size, **options), self.slope)

    def linear_up(self, x: Array, features: int, size: int = 4) -> Array:
        """A transposed convolution of stride 2."""
        return TransposedConv(features, size, self.dtype)(x)

    def up(self, x: Array, features: int, size: int = 4) -> Array:
        """A transposed convolution of stride 2, and the activation."""
        return nn.leaky_relu(self.linear_up(x, features, size), self.slope)


class TransposedConv(nn.Module):
    """`nn.ConvTranspose` with stride 2 and same padding, run as one plain convolution and a shuffle.

    That skips the three quarters of the products that would be with inserted zeros.
    """

    features: int
    size: int  # 2 or 4
    dtype: str = "float32"

    @nn.compact
    def __call__(self, x: Array) -> Array:
        kernel = self.param(
            "kernel", nn.initializers.xavier_uniform(), (self.size, self.size, x.shape[-1], self.features)
        )
        bias = self.param("bias", nn.initializers.zeros, (self.features,))
        half, (_, height, width, _) = self.size // 2, x.shape
        kernel = kernel[::-1, ::-1] if half == 1 else kernel
        phases = jnp.einsum("iyjxcd->ijcyxd", kernel.reshape(half, 2, half, 2, *kernel.shape[2:]))
        padded = jnp.pad(x.astype(self.dtype), ((0, 0), (half - 1,) * 2, (half - 1,) * 2, (0, 0)))
        out = jax.lax.conv_general_dilated(
            padded, phases.reshape(half, half, x.shape[-1], -1).astype(self.dtype), (1, 1), "VALID",
            dimension_numbers=("NHWC", "HWIO", "NHWC"),
        )  # fmt: skip
        parts, shift = jnp.split(out, 4, -1), half - 1
        parts = [
            p[:, y * shift : y * shift + height, x * shift : x * shift + width]
            for p, (y, x) in zip(parts, np.ndindex(2, 2))
        ]
        return shuffle(jnp.concatenate(parts, -1)) + bias.astype(self.dtype)


def join(*features: Array) -> Array:
    """Concatenate channels."""
    return jnp.concatenate(features, -1)
