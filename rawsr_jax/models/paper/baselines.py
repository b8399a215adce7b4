"""The six baselines of Table 1, at their own papers' sizes, as Xu et al. adapt them.

SID and DeepISP see only the raw, and end in a transposed convolution. The others see only the reference.
"""

from typing import ClassVar

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array

from rawsr_jax import ops
from rawsr_jax.models.base import Shot, Upscaler, any_size
from rawsr_jax.models.feature_maps import halve
from rawsr_jax.models.paper.dual import DenseBlock
from rawsr_jax.models.paper.layers import Layers, join
from rawsr_jax.models.paper.patches import Patched

_RELU = Layers(slope=0)


class SID(Upscaler):
    """Chen et al. 2018, "Learning to See in the Dark": a U-Net on the packed raw."""

    width: int = 32
    levels: int = 5

    @property
    def stride(self) -> int:  # type: ignore[override]
        return 1 << self.levels

    @property
    def halo(self) -> int:
        return 7 * self.stride

    @nn.compact
    @any_size
    def __call__(self, shot: Shot) -> Array:
        layers, x, skips = Layers(), ops.pack(shot.mosaic), []
        for level in range(self.levels):
            x = nn.max_pool(x, (2, 2), (2, 2)) if level else x
            x = layers.conv(layers.conv(x, self.width << level), self.width << level)
            skips.append(x)
        for skip in skips[-2::-1]:
            width = skip.shape[-1]
            x = layers.conv(layers.conv(join(layers.linear_up(x, width, 2), skip), width), width)
        return layers.linear_up(ops.depth_to_space(layers.linear(x, 12, 1), 2, 2), 3)


class DeepISP(Patched):
    """Schwartz et al. 2018: residual corrections to a bilinear demosaicing, then one quadratic colour map."""

    width: int = 64
    depth: int = 15
    patch: int = 256  # raw pixels a side that share a map. Training sets it to its crop

    side_multiple: ClassVar[int] = 16

    @nn.compact
    def _network(self, shot: Shot) -> Array:
        masks = ops.bayer_masks(shot.mosaic.shape[1], shot.mosaic.shape[2])[None].astype(jnp.float32)
        sums, counts = (nn.avg_pool(x, (3, 3), padding="SAME") for x in (shot.mosaic[..., None] * masks, masks))
        image = jnp.where(masks > 0, shot.mosaic[..., None], sums / counts)
        features = image[..., :0]
        for _ in range(self.depth):
            x = _RELU.linear(join(features, image), self.width)
            features, image = nn.relu(x[..., 3:]), image + jnp.tanh(x[..., :3])
        for _ in range(3):
            features = _RELU.conv(features, self.width, strides=2)
            features = halve(features) if min(features.shape[1:3]) > 1 else features
        terms = join(image, *(image[..., c:] * image[..., c, None] for c in range(3)), jnp.ones_like(image[..., :1]))
        weights = nn.Dense(30, kernel_init=nn.initializers.zeros)(features.mean((1, 2))).reshape(-1, 10, 3)
        return _RELU.linear_up(image + jnp.einsum("byxt,btc->byxc", terms, weights), 3)


class _FromReference(Upscaler):
    width: int = 64

    @property
    def needs_reference(self) -> bool:
        return True

    @property
    def needs_mosaic(self) -> bool:
        return False


class SRCNN(_FromReference):
    """Dong et al. 2014: three layers, 9-1-5, on the bicubic enlargement."""

    @property
    def halo(self) -> int:
        return 6

    @nn.compact
    @any_size
    def __call__(self, shot: Shot) -> Array:
        x = _RELU.conv(bicubic(shot.reference), self.width, 9)
        return _RELU.linear(_RELU.conv(x, self.width // 2, 1), 3, 5)


class VDSR(_FromReference):
    """Kim et al. 2016: twenty 3x3 layers that predict what the bicubic enlargement lacks.

    It starts from He's initialisation, as in its own paper: under Xavier's, each ReLU layer halves the signal's
    variance, and nothing reaches the last.
    """

    depth: int = 20

    @property
    def halo(self) -> int:
        return self.depth // 2 + 3

    @nn.compact
    @any_size
    def __call__(self, shot: Shot) -> Array:
        x = enlarged = bicubic(shot.reference)
        for _ in range(self.depth - 1):
            x = _RELU.conv(x, self.width, kernel_init=nn.initializers.he_normal())
        return enlarged + _RELU.linear(x, 3, kernel_init=nn.initializers.zeros)


class SRDenseNet(_FromReference):
    """Tong et al. 2017: eight dense blocks, all joined, then a bottleneck and a transposed convolution."""

    width: int = 128
    blocks: int = 8

    @property
    def halo(self) -> int:
        return 8 * self.blocks + 4

    @nn.compact
    @any_size
    def __call__(self, shot: Shot) -> Array:
        assert shot.reference is not None
        outputs = [_RELU.conv(shot.reference, self.width)]
        for _ in range(self.blocks):
            outputs.append(DenseBlock(self.width, _RELU)(outputs[-1]))
        return _RELU.linear(_RELU.up(_RELU.conv(join(*outputs), 2 * self.width, 1), 2 * self.width), 3)


class RDN(_FromReference):
    """Zhang et al. 2018: residual dense blocks with local and global fusion, then a sub-pixel layer."""

    blocks: int = 16
    depth: int = 8  # of a block

    @property
    def halo(self) -> int:
        return self.blocks * self.depth + 5

    @nn.compact
    @any_size
    def __call__(self, shot: Shot) -> Array:
        assert shot.reference is not None
        shallow = _RELU.linear(shot.reference, self.width)
        x, outputs = _RELU.linear(shallow, self.width), []
        for _ in range(self.blocks):
            dense = x
            for _ in range(self.depth):
                dense = join(dense, _RELU.conv(dense, self.width))
            x += _RELU.linear(dense, self.width, 1)
            outputs.append(x)
        x = shallow + _RELU.linear(_RELU.linear(join(*outputs), self.width, 1), self.width)
        return _RELU.linear(ops.depth_to_space(_RELU.linear(x, 4 * self.width), 2, 2), 3)


def bicubic(reference: ops.Values) -> Array:
    """(B, H, W, 3) to twice the size."""
    return jax.image.resize(reference, (len(reference), 2 * reference.shape[1], 2 * reference.shape[2], 3), "cubic")
