"""What saving as a baseline JPEG and opening it again does to an image."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.scipy.fft import dctn, idctn
from jax.typing import ArrayLike

from rawsr_jax.ops.color import mix_colors

# The example tables of ITU-T T.81, annex K.
_LUMA = np.array([[16, 11, 10, 16,  24,  40,  51,  61],
                  [12, 12, 14, 19,  26,  58,  60,  55],
                  [14, 13, 16, 24,  40,  57,  69,  56],
                  [14, 17, 22, 29,  51,  87,  80,  62],
                  [18, 22, 37, 56,  68, 109, 103,  77],
                  [24, 35, 55, 64,  81, 104, 113,  92],
                  [49, 64, 78, 87, 103, 121, 120, 101],
                  [72, 92, 95, 98, 112, 100, 103,  99]])  # fmt: skip
_CHROMA = np.pad([[17, 18, 24, 47],
                  [18, 21, 26, 66],
                  [24, 26, 56, 99],
                  [47, 66, 99, 99]], (0, 4), constant_values=99)  # fmt: skip
_TO_YCBCR = np.array([[0.299, 0.587, 0.114], [-0.168736, -0.331264, 0.5], [0.5, -0.418688, -0.081312]])


def jpeg_round_trip(srgb: Array, quality: ArrayLike = 95, *, subsampling: tuple[int, int] = (1, 2)) -> Array:
    """(H, W, 3) in 0..1 through 8 bits and libjpeg's `quality`. Colour is averaged over `subsampling`: 4:2:2 here."""
    (height, width, _), (rows, columns) = srgb.shape, subsampling
    padded = jnp.pad(srgb, ((0, -height % (8 * rows)), (0, -width % (8 * columns)), (0, 0)), "edge")
    ycbcr = jnp.round(mix_colors(jnp.round(jnp.clip(padded, 0, 1) * 255), _TO_YCBCR))
    planes = [_quantise(ycbcr[..., 0] - 128, _LUMA, quality) + 128]
    for chroma in (ycbcr[..., 1], ycbcr[..., 2]):
        small = chroma.reshape(-1, rows, chroma.shape[1] // columns, columns).mean((1, 3))
        planes.append(jax.image.resize(_quantise(small, _CHROMA, quality), chroma.shape, "linear"))
    return (
        jnp.round(jnp.clip(mix_colors(jnp.stack(planes, -1), np.linalg.inv(_TO_YCBCR)), 0, 255))[:height, :width] / 255
    )


def _quantise(plane: Array, table: np.ndarray, quality: ArrayLike) -> Array:
    percent = jnp.where(jnp.less(quality, 50), 5000 // jnp.asarray(quality), 200 - 2 * quality)
    steps = jnp.clip((table * percent + 50) // 100, 1, 255)
    blocks = plane.reshape(-1, 8, plane.shape[1] // 8, 8).swapaxes(1, 2)
    restored = idctn(jnp.round(dctn(blocks, axes=(2, 3), norm="ortho") / steps) * steps, axes=(2, 3), norm="ortho")
    return jnp.clip(jnp.round(restored), -128, 127).swapaxes(1, 2).reshape(plane.shape)
