"""The Bayesian solve as a model, for any pattern or none. Its variables are solved, and not learned."""

import math
from typing import ClassVar

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array

from rawsr_jax import ops
from rawsr_jax.models.base import Shot, Upscaler, any_size
from rawsr_jax.models.feature_maps import centre_crop
from rawsr_jax.sampling import RGGB, Cell, Sampling, as_cell

GOOD_LENS = 1.4  # radius of the blur's disk, in output pixels


class ForAnySensor(Upscaler):
    """A model whose settings name its sensor."""

    cell: Cell | None = RGGB
    channels: int = 3

    linear_output: ClassVar[bool] = True

    def __post_init__(self) -> None:
        object.__setattr__(self, "cell", self.cell and as_cell(self.cell))  # JSON gives lists
        super().__post_init__()

    @property
    def sampling(self) -> Sampling:
        return ops.sensor_sampling(self.cell, self.channels)

    @property
    def stride(self) -> int:  # type: ignore[override]
        return math.lcm(*self.sampling.period)

    @property
    def halo(self) -> int:
        step, reach = ops.sensor_window(self.sampling)
        return reach * max(step)

    @any_size
    def __call__(self, shot: Shot) -> Array:
        border = -(-self.halo // self.stride) * self.stride
        mosaic = ops.pad_mosaic(shot.mosaic, border, (border, border), self.sampling.period, row_axis=1)
        return centre_crop(self.interior(shot._replace(mosaic=mosaic)), *(2 * n for n in shot.mosaic.shape[1:3]))


class Bayes(ForAnySensor):
    """`ops.restore_bayes`. It starts with the filters for a good lens; those for another have the same shapes."""

    @nn.compact
    def interior(self, shot: Shot) -> Array:
        lens = ops.sensor_sampling(self.cell, self.channels, GOOD_LENS)
        filters = self.variable("constants", "filters", lambda: ops.sensor_filters(lens)._asdict()).value

        def restore(values: Array, gains: Array, noise: Array) -> Array:
            return ops.restore_bayes(jnp.atleast_3d(values), gains, noise, lens, ops.SensorFilters(**filters))

        return jax.vmap(restore)(shot.mosaic, shot.gains, shot.noise)
