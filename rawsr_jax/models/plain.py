"""Plain enlargements, as models without weights. They undo no blur and remove no noise."""

import functools
from typing import ClassVar

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from rawsr_jax import ops
from rawsr_jax.models.base import Shot, Upscaler, any_size
from rawsr_jax.models.bayes import ForAnySensor

_NO_BLUR = 0.5  # a disk of this radius lies within one pixel
_NO_NOISE = 2e-3  # over the prior's variance: what keeps the solve well conditioned in float32


class Plain(ForAnySensor):
    """One Bayesian filter, for a sensor with perfect optics."""

    @nn.compact
    def interior(self, shot: Shot) -> Array:
        sampling = ops.sensor_sampling(self.cell, self.channels, _NO_BLUR)
        step, reach = ops.sensor_window(sampling)
        prior = ops.color_prior(self.channels)
        solve = functools.partial(ops.window_filter, prior, sampling, _NO_NOISE, step=step, reach=reach, free_mean=True)
        weights = self.variable("constants", "filter", lambda: solve().weights).value

        def enlarge(values: Array, gains: Array) -> Array:
            gains = gains[ops.site_colors(self.cell, values.shape)] if self.cell else gains
            root = jnp.atleast_3d(ops.linear_to_root(values * gains))
            return ops.root_to_linear(ops.apply_filter(root, weights, step=step, ratio=2))

        return jax.vmap(enlarge)(shot.mosaic, shot.gains)


class AhdLanczos(Upscaler):
    """What a raw converter does: AHD demosaicing, then Lanczos in root units, which are close to its gamma."""

    linear_output: ClassVar[bool] = True

    @property
    def halo(self) -> int:
        return ops.AHD_HALO + 4

    @any_size
    def __call__(self, shot: Shot) -> Array:
        def enlarge(mosaic: Array, gains: Array) -> Array:
            balanced, top = ops.balance_mosaic(mosaic, gains), gains.max()
            root = ops.linear_to_root(ops.demosaic_ahd((balanced / top).clip(0, 1), np.eye(3)) * top)
            return ops.root_to_linear(jax.image.resize(root, (2 * len(root), 2 * root.shape[1], 3), "lanczos3"))

        return jax.vmap(enlarge)(shot.mosaic, shot.gains)
