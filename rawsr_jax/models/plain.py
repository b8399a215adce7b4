"""What a raw converter does today, as a model without weights: the "before" of every comparison."""

from typing import ClassVar

import jax
import numpy as np
from jax import Array

from rawsr_jax import ops
from rawsr_jax.models.base import Shot, Upscaler


class AhdLanczos(Upscaler):
    """AHD demosaicing, then Lanczos enlargement in root units, which are close to a converter's gamma."""

    linear_output: ClassVar[bool] = True

    @property
    def halo(self) -> int:
        return ops.AHD_HALO + 4

    def __call__(self, shot: Shot) -> Array:
        def enlarge(mosaic: Array, gains: Array) -> Array:
            balanced, top = ops.balance_mosaic(mosaic, gains), gains.max()
            root = ops.linear_to_root(ops.demosaic_ahd((balanced / top).clip(0, 1), np.eye(3)) * top)
            return ops.root_to_linear(jax.image.resize(root, (2 * len(root), 2 * root.shape[1], 3), "lanczos3"))

        return jax.vmap(enlarge)(shot.mosaic, shot.gains)
