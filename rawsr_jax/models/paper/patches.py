"""Running a network that pools over its whole input as the paper does: in overlapping patches, averaged."""

import functools
import itertools
from collections.abc import Callable

import einops
import jax
import jax.numpy as jnp
from jax import Array

from rawsr_jax import ops
from rawsr_jax.models.base import Shot, Upscaler, any_size


class Patched(Upscaler):
    """A model that runs `in_patches`, if it `pools`. A subclass has the setting `patch`, and a `_network`."""

    def __post_init__(self) -> None:
        if self.patch < 32 or self.patch % 4:  # half a patch must keep the mosaic's phase
            raise ValueError("patch must be a multiple of 4, and at least 32")
        super().__post_init__()

    @property
    def pools(self) -> bool:
        """Whether each output depends on all of the input."""
        return True

    @property
    def stride(self) -> int:  # type: ignore[override]
        return self.patch // 2 if self.pools else self.side_multiple

    @property
    def halo(self) -> int:
        return self.patch

    def for_crop(self, crop: int) -> Upscaler:
        return self.clone(patch=crop) if self.pools else self

    @any_size
    def __call__(self, shot: Shot) -> Array:
        return in_patches(self._network, shot, self.patch) if self.pools else self._network(shot)


def in_patches(network: Callable[[Shot], Array], shot: Shot, patch: int) -> Array:
    """The mean of a network's outputs for patches that lie half a `patch` apart. A smaller shot is run whole.

    Such a network fits one colour map to what it sees, so it fails on anything larger than its training crops.
    """
    images = (shot.mosaic, shot.reference)
    height, width = jax.tree.leaves(images)[0].shape[1:3]
    if max(height, width) <= patch:
        return network(shot)
    half, total = patch // 2, jnp.zeros(())
    rows, columns = (-(-(n + half) // patch) for n in (height, width))
    after = (rows * patch - height, columns * patch - width)
    images = jax.tree.map(
        functools.partial(ops.pad_mosaic, before=half, after=after, period=(2, 2), row_axis=1), images
    )

    def patches(top: int, left: int, image: Array) -> Array:
        grid = image[:, top : top + rows * patch, left : left + columns * patch]
        return einops.rearrange(grid, "b (h y) (w x) ... -> (b h w) y x ...", y=patch, x=patch)

    for top, left in itertools.product((0, half), repeat=2):
        mosaic, reference = jax.tree.map(functools.partial(patches, top, left), images)
        output = network(shot._replace(mosaic=mosaic, reference=reference))
        output = einops.rearrange(output, "(b h w) y x c -> b (h y) (w x) c", h=rows, w=columns)
        total += output[:, 2 * (half - top) :, 2 * (half - left) :][:, : 2 * height, : 2 * width]
    return total / 4
