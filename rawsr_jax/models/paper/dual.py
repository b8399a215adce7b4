"""The dual network of Xu, Ma and Sun (section 3.2), with the four ablations of its Table 1."""

from typing import ClassVar

import flax.linen as nn
import jax.numpy as jnp
from jax import Array

from rawsr_jax import ops
from rawsr_jax.models.base import Shot
from rawsr_jax.models.feature_maps import halve, trim
from rawsr_jax.models.paper.layers import Layers, join
from rawsr_jax.models.paper.patches import Patched

_DENSE_LAYERS = 8
_HALO, _DECODER_HALO = 112, 24  # raw pixels that the network reaches, and that its layers after g1 do


class DenseBlock(nn.Module):
    """Eight 3x3 convolutions. The first reads the input, and each later one the earlier ones' outputs."""

    width: int
    layers: Layers

    @nn.compact
    def __call__(self, x: Array) -> Array:
        x = self.layers.conv(x, self.width // _DENSE_LAYERS)
        for _ in range(_DENSE_LAYERS - 1):
            x = join(x, self.layers.conv(x, self.width // _DENSE_LAYERS))
        return x


class RestorationBranch(nn.Module):
    """Figure 4: packed (B, h, w, C) to the (B, 4h, 4w, 3) "linear" image, and the encoded features g1.

    Both lack a border of `inset` raw pixels, a multiple of 4.
    """

    width: int = 128
    layers: Layers = Layers()

    @nn.compact
    def __call__(self, packed: Array, inset: int = 0) -> tuple[Array, Array]:
        width, layers = self.width, self.layers
        r0 = layers.conv(packed, width)
        a = DenseBlock(width, layers)(r0)
        down = layers.conv(a, width, strides=2)
        b = DenseBlock(width, layers)(down)
        g1 = layers.conv(trim(join(DenseBlock(width, layers)(b), b, down), inset // 4), width, 1)
        r0, a = trim(r0, inset // 2), trim(a, inset // 2)
        r1 = layers.conv(layers.up(g1, width), width)
        merged = layers.conv(join(r0, a, r1, DenseBlock(width, layers)(r1)), 2 * width, 1)
        return ops.depth_to_space(layers.conv(merged, 48), 4, 4), g1


class ColorBranch(nn.Module):
    """Figure 5: a (B, H, W, 3) reference to `outputs` weights for each of (2H, 2W) pixels, or for the whole image."""

    width: int = 128
    layers: Layers = Layers()
    outputs: int = 9
    local: bool = True

    @nn.compact
    def __call__(self, reference: Array, g1: Array | None) -> Array:
        width, layers = self.width, self.layers
        p1 = halve(layers.conv(reference, width))
        p2 = halve(layers.conv(p1, width))
        g2 = layers.conv(p2, width)
        if g1 is not None:  # equation 4
            g2 += layers.conv(g1, width, 1, kernel_init=nn.initializers.zeros, name="fusion")
        if not self.local:
            return layers.linear(g2.mean((1, 2), keepdims=True), self.outputs, 1)
        x = layers.conv(layers.up(join(g2, p2), width), width)
        x = layers.conv(layers.up(join(x, p1), width), width)
        return layers.linear(layers.up(x, width), self.outputs)


class Dual(Patched):
    """Both branches, joined by a colour matrix for each pixel (equation 3). The defaults are the paper's.

    The loss is on the final image only, so the restoration branch's output is a latent, and not linear light.
    """

    width: int = 128  # a multiple of 8
    color: str = "local"  # or "global", or "none" for no colour branch
    raw: bool = True  # False feeds the packed reference to the restoration branch
    fusion: bool = True
    offset: bool = False  # the authors' released network adds one to each matrix
    dtype: str = "float32"
    patch: int = 256  # raw pixels a side that share a global matrix. Training sets it to its crop
    color_width: int = 0  # of the colour branch, which at the same width is most of the work; 0 for `width`

    side_multiple: ClassVar[int] = 4

    def __post_init__(self) -> None:
        if self.color not in ("local", "global", "none") or self.width < 8 or self.width % _DENSE_LAYERS:
            raise ValueError("color must be local, global or none, and width a multiple of 8")
        if self.color_width < 0:
            raise ValueError("color_width must not be negative")
        super().__post_init__()

    @property
    def needs_reference(self) -> bool:
        return self.color != "none" or not self.raw

    @property
    def needs_mosaic(self) -> bool:
        return self.raw

    @property
    def pools(self) -> bool:
        return self.color == "global"

    @property
    def halo(self) -> int:
        return self.patch if self.pools else _HALO

    def interior(self, shot: Shot) -> Array:
        """In float32, whatever it was trained in: bfloat16's 8 bits would band a sky. The decoders see less halo."""
        options = {} if self.pools else {"method": "_network", "inset": _HALO - _DECODER_HALO}
        return self.clone(dtype="float32").apply(self.variables, shot, **options)  # type: ignore[arg-type, return-value]

    @nn.compact
    def _network(self, shot: Shot, inset: int = 0) -> Array:
        layers, reference = Layers(self.dtype), shot.reference
        packed = ops.pack(shot.mosaic) if self.raw or reference is None else ops.space_to_depth(reference, 2, 2)
        image, g1 = RestorationBranch(self.width, layers, name="restoration")(packed, inset)
        image = image.astype(jnp.float32)
        if self.color == "none":
            return image
        assert reference is not None
        width = self.color_width or self.width
        branch = ColorBranch(width, layers, 9 + 3 * self.offset, self.color == "local", name="colour")
        weights = branch(trim(reference, inset), g1 if self.fusion else None).astype(jnp.float32)
        mixed = sum(weights[..., 3 * c : 3 * c + 3] * image[..., c, None] for c in range(3))
        return mixed + weights[..., 9:] if self.offset else jnp.asarray(mixed)
