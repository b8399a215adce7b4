"""The default model: a fixed Bayesian filter, plus a small network on 2x2 blocks for what it misses."""

import functools
import math
from typing import ClassVar, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array

from rawsr_jax import ops
from rawsr_jax.errors import InputError
from rawsr_jax.models import stems
from rawsr_jax.models.base import Shot, Upscaler, any_size, padded
from rawsr_jax.models.feature_maps import centre_crop, halve, like, shuffle, trim
from rawsr_jax.sampling import SENSORS, Sampling

_SCALE = 16  # brings ordinary detail, in root units, to about 1
_LIFT_HALO = 16  # raw pixels that lifting X-Trans and its own stem reach, rounded up to the trunk's stride


class Context(NamedTuple):
    """What steers the gates."""

    codes: Array  # (B, 1 or 2, 32) for the sharpest blur, and for any softest
    share: Array | None  # (B, h, w, 1) of the softest

    def halved(self) -> Context:
        """For the next coarser level."""
        return self if self.share is None else self._replace(share=halve(self.share))

    def blended(self, values: Array, x: Array) -> Array:
        """(B, 1 or 2, C) values that follow from the codes, at each place of the feature map `x`."""
        first, last = values[:, None, :1], values[:, None, -1:]
        return first if self.share is None else first + like(self.share, x) * (last - first)


class Fast(Upscaler):
    """Gated residual blocks at the packed size (`width`, `outer` each way) and at half of it (`inner_width`, `inner`).

    `coarse` blocks work at a quarter of the packed size, beside the inner ones, and `late` ones follow at each of the
    two finer sizes. Both start at zero, so they can be added to a trained network. It reads the first `blur_terms` of
    `ops.blur_shape`. `sensor` names one of `ops.SENSORS`, and picks the stem; "linear" also takes monochrome.

    A full-colour block has twelve values, which crowd the trunk. `bypass` carries its detail straight to the
    head, and `back_projection` draws the result towards the measured pixels. Both can be added to a trained network.

    The network has no biases, and sees only detail and noise: a flat, clean field gives exactly zero, so no grid.
    Colour, blur and noise steer it by scaling channels.
    """

    width: int = 32
    inner_width: int = 64
    outer: int = 1
    inner: int = 3
    coarse: int = 0
    late: int = 0
    blur_terms: int = 3
    sensor: str = "bayer"
    bypass: bool = False
    back_projection: bool = False

    linear_output: ClassVar[bool] = True
    estimates_blur: ClassVar[bool] = True
    growable: ClassVar[tuple[str, ...]] = ("coarse", "late", "blur_terms", "bypass", "back_projection")
    widenable: ClassVar[tuple[str, ...]] = ("width", "inner_width")

    def __post_init__(self) -> None:
        if self.sensor not in SENSORS:
            raise ValueError(f"sensor must be one of {', '.join(SENSORS)}")
        if self.back_projection and self.sensor != "linear":
            raise ValueError("back_projection needs every colour at each pixel, so sensor must be linear")
        super().__post_init__()

    @property
    def sampling(self) -> Sampling:
        return SENSORS[self.sensor]

    def takes(self, sampling: Sampling) -> bool:
        monochrome = sampling.cell is None and sampling.channels == 1
        return super().takes(sampling) or (monochrome and self.sensor == "linear")

    @property
    def stride(self) -> int:  # type: ignore[override]
        return math.lcm(8 if self.coarse else 4, *self.sampling.period)

    @property
    def halo(self) -> int:
        trunk = 4 + 8 * self.outer + max(8 * self.inner, 16 * self.coarse) + 12 * self.late
        return trunk + _LIFT_HALO * (self.sensor == "xtrans")

    def setup(self) -> None:
        self.estimator = BlurEstimator(self.blur_terms, self.late)
        self.base = self.variable("constants", "base", stems.base_filter, self.sampling).value
        self.lift = self.variable("constants", "lift", stems.lifting_filter).value if self.sensor == "xtrans" else None

    def probe(self, shot: Shot) -> tuple[Array, Array]:
        """Each capture's (B, blur_terms) `ops.blur_shape` as judged from its mosaic, and the (B,) precision of that."""
        return self.estimator(stems.features(_in_color(padded(self, shot)), self.sampling, self.lift))

    def interior(self, shot: Shot) -> Array:
        return self._restore(shot, "VALID")

    @any_size
    def __call__(self, shot: Shot) -> Array:
        return self._restore(shot, "SAME")

    def _restore(self, shot: Shot, padding: str) -> Array:
        if shot.blur is None or self.is_initializing():
            shot = shot._replace(blur=jax.lax.stop_gradient(self.probe(shot)[0]))
        elif shot.blur.shape not in [(len(shot.mosaic), terms) for terms in (self.blur_terms, ops.BLUR_TERMS)]:
            raise InputError(f"Shot.blur must be None or {(len(shot.mosaic), ops.BLUR_TERMS)}, not {shot.blur.shape}")
        rgb = self._network(_in_color(shot), padding)
        return rgb.mean(-1, keepdims=True) if shot.gains.shape[-1] == 1 else rgb

    @nn.compact
    def _network(self, shot: Shot, padding: str) -> Array:
        assert shot.blur is not None
        features, valid = stems.features(shot, self.sampling, self.lift), padding == "VALID"
        shot_noise = (jnp.log(shot.noise[:, :1] * shot.gains[:, 1:2] + 1e-5) + 8) / 3
        blurs = [shot.blur, shot.softening.blur] if shot.softening else [shot.blur]
        facts = [jnp.concatenate([blur[:, :3], shot_noise, blur[:, 3 : self.blur_terms]], -1) for blur in blurs]
        codes = nn.gelu(nn.Dense(32, name="context")(jnp.stack(facts, 1)))
        context = Context(codes, shot.softening.share[..., None] if shot.softening else None)
        inner = context.halved()
        block = functools.partial(GatedBlock, padding=padding)

        by_phase = None
        if self.sensor == "xtrans":
            by_phase = PhaseStem(self.width, name="phases")(features.measured * _SCALE)
            features = stems.Features(*(trim(part, valid * _LIFT_HALO // 2) for part in features))
        inputs = jnp.concatenate([features.detail, features.sigma, features.more], -1)
        x = _conv(self.width, 3, padding, name="stem")(trim(inputs, valid) * _SCALE)
        x = x if by_phase is None else x + like(by_phase, x)
        x *= 1 + _zero_dense(self.width, name="color")(like(features.level, x) - 0.5)
        for _ in range(self.outer):
            x = block()(x, context)
        y = _conv(self.inner_width, 2, "VALID", strides=2, name="down")(x)
        if self.coarse:
            # The packed detail holds little of what is wide: a lens's tail, or a blotch of colour noise.
            half = halve(features.block)
            wide = _conv(self.inner_width, 1, gain=0, name="band")(_band(half, padding) * _SCALE)
            y += like(wide, y)
            wide = CoarseLevel(self.coarse, padding)(y, half, inner.halved())
            if valid:  # the inner blocks need not give more than the coarse ones do
                y = centre_crop(y, *(min(a, b + 4 * self.inner) for a, b in zip(y.shape[1:3], wide.shape[1:3])))
        for _ in range(self.inner):
            y = block()(y, inner)
        if self.coarse:
            y += like(wide, y)
        for n in range(self.late):
            y = block(gain=0, name=f"late_inner_{n}")(y, inner)
        y = shuffle(_conv(4 * self.width, 1, gain=0.5, name="up")(y))
        x = like(x, y) + y
        for _ in range(self.outer):
            x = block()(x, context)
        for n in range(self.late):
            x = block(gain=0, name=f"late_outer_{n}")(x, context)
        direct = []
        if self.bypass:
            near = centre_crop(inputs, *(n + 2 * valid for n in x.shape[1:3]))
            direct = [_conv(self.width, 3, padding, name="bypass")(near * _SCALE)]
        gated = Gate(3 * self.width, 1, name="head")(jnp.concatenate([x, *direct], -1), context)
        missed = ColorPlanes(name="out")(jnp.concatenate([x, gated, *direct], -1))

        reach = len(self.base) // 2
        root = features.root if valid else jnp.pad(features.root, ((0, 0), (reach,) * 2, (reach,) * 2, (0, 0)), "edge")
        root = centre_crop(root, x.shape[1] + 2 * reach, x.shape[2] + 2 * reach)
        estimates = [ops.convolve_packed(root, weights) for weights in jnp.split(self.base, 3, -1)]
        roots = [a + b / _SCALE for a, b in zip(estimates, missed)]
        if self.back_projection:
            # The step is right only where blur and noise are slight, so its size is learned, from a twentieth.
            step = context.blended(nn.sigmoid(4 * _zero_dense(1, name="step")(codes) - 3), x)
            measured, whites = jnp.split(like(features.root, x), 3, -1), shot.gains.T[..., None, None, None]
            roots = [ops.back_project(*color, step) for color in zip(roots, measured, whites)]
        return ops.planes_to_rgb([ops.root_to_linear(plane) for plane in roots])


class ColorPlanes(nn.Module):
    """A dense layer that starts at zero, and gives `ops.rgb_to_planes`."""

    @nn.compact
    def __call__(self, x: Array) -> list[Array]:
        return [x @ part for part in jnp.split(self.param("kernel", nn.initializers.zeros, (x.shape[-1], 48)), 3, -1)]


class PhaseStem(nn.Module):
    """A convolution with weights of its own for each of the nine places that a 2x2 block can have in X-Trans."""

    features: int

    @nn.compact
    def __call__(self, x: Array) -> Array:
        cells = ops.space_to_depth(jnp.pad(x, ((0, 0), (1, 2), (1, 2), (0, 0))), 3, 3)
        return shuffle(_conv(9 * self.features, 2, "VALID", gain=0)(cells), 3)


class Gate(nn.Module):
    """A convolution, one half of whose channels scales the other by 0 to 2."""

    features: int
    size: int
    padding: str = "SAME"

    @nn.compact
    def __call__(self, x: Array, context: Context) -> Array:
        x = _conv(self.features, self.size, self.padding, gain=2)(x)
        x *= context.blended(1 + _zero_dense(self.features)(context.codes), x)
        value, gate = jnp.split(x, 2, -1)
        return value * (1 + gate * jax.lax.rsqrt(1 + gate * gate))


class GatedBlock(nn.Module):
    """A residual pair of 3x3 convolutions with a gate between them."""

    padding: str
    gain: float = 0.2  # of the second's initial variance

    @nn.compact
    def __call__(self, x: Array, context: Context) -> Array:
        change = _conv(x.shape[-1], 3, self.padding, gain=self.gain)(Gate(x.shape[-1], 3, self.padding)(x, context))
        return like(x, change) + change


class CoarseLevel(nn.Module):
    """Gated blocks at half the size of `x`, which also see the wide detail in a `level` at its scale."""

    blocks: int
    padding: str

    @nn.compact
    def __call__(self, x: Array, level: Array, context: Context) -> Array:
        width = x.shape[-1]
        level = centre_crop(level, *(n + 4 * (self.padding == "VALID") for n in x.shape[1:3]))
        band = _conv(width, 1, name="band")(_band(halve(level), self.padding) * _SCALE)
        x = _conv(width, 2, "VALID", strides=2, name="down")(x) + band
        for _ in range(self.blocks):
            x = GatedBlock(self.padding, gain=0)(x, context)
        # Repeating, unlike a shuffle, cannot turn an even input into a grid.
        return shuffle(jnp.tile(_conv(width, 1, gain=0, name="up")(x), 4))


class BlurEstimator(nn.Module):
    """Votes on the blur at each place, and weighs the votes by their own confidence."""

    terms: int
    late: int  # further residual layers

    @nn.compact
    def __call__(self, features: stems.Features) -> tuple[Array, Array]:
        energy = (features.detail**2 + features.sigma**2).mean(-1, keepdims=True)
        contrast = jnp.sqrt(_smooth(_smooth(energy)) + 1e-6)
        detail, sigma, more = (part / contrast for part in (features.detail, features.sigma, features.more))
        x = jnp.concatenate([detail, sigma, jnp.log(contrast * 50) / 2, more], -1)
        for width, size, stride in ((32, 4, 2), (32, 3, 1), (48, 3, 2), (48, 1, 1)):
            x = nn.relu(nn.Conv(width, (size, size), stride, "VALID", kernel_init=nn.initializers.he_normal())(x))
        for n in range(self.late):
            hidden = nn.relu(_conv(48, 3, gain=2, name=f"late_in_{n}")(x))
            x += _conv(48, 1, gain=0, name=f"late_out_{n}")(hidden)
        first, confidence, rest = jnp.split(_zero_dense(self.terms + 1)(x), [3, 4], -1)
        votes, weights = jnp.concatenate([first, rest], -1), jnp.exp(6 * jnp.tanh(confidence / 6) + 2)
        return (votes * weights).sum((1, 2)) / weights.sum((1, 2)), weights.mean((1, 2, 3))


def _in_color(shot: Shot) -> Shot:
    """A monochrome capture as a grey one."""
    if shot.gains.shape[-1] > 1:
        return shot
    return shot._replace(mosaic=jnp.repeat(shot.mosaic, 3, -1), gains=jnp.repeat(shot.gains, 3, -1))


def _smooth(x: Array, padding: str = "SAME") -> Array:
    return ops.binomial(x, axes=(1, 2), same=padding == "SAME")


def _band(x: Array, padding: str) -> Array:
    smooth = _smooth(x, padding)
    return like(x, smooth) - smooth


def _conv(
    features: int, size: int, padding: str = "SAME", *, gain: float = 1, strides: int = 1, name: str | None = None
) -> nn.Conv:
    init = nn.initializers.variance_scaling(gain, "fan_in", "normal")
    return nn.Conv(features, (size, size), strides, padding, use_bias=False, kernel_init=init, name=name)


_zero_dense = functools.partial(nn.Dense, kernel_init=nn.initializers.zeros)
