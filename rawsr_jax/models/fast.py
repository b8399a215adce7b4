"""The default model: a fixed Bayesian filter, plus a small network on the packed mosaic for what it misses."""

import functools
from typing import ClassVar, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array

from rawsr_jax import ops
from rawsr_jax.models.base import Shot, Upscaler, centre_crop
from rawsr_jax.models.layers import double, halve
from rawsr_jax.models.winograd import convolve_3x3

_SCALE = 16  # brings ordinary detail, in root units, to about 1


class Features(NamedTuple):
    """The packed mosaic in root units (`ops.linear_to_root`), each (B, H / 2, W / 2, 4)."""

    root: Array
    level: Array  # its local mean
    detail: Array  # its difference from that
    sigma: Array  # its noise, and zero where the sensor is saturated


class Context(NamedTuple):
    """What steers the gates."""

    codes: Array  # (B, 1 or 2, 32) for the sharpest blur, and for any softest
    share: Array | None  # (B, h, w, 1) of the softest

    def halved(self) -> "Context":
        """For the next coarser level."""
        return self if self.share is None else self._replace(share=halve(self.share))


class Fast(Upscaler):
    """Gated residual blocks at the packed size (`width`, `outer` each way) and at half of it (`inner_width`, `inner`).

    `coarse` blocks work at a quarter of the packed size, beside the inner ones, and `late` ones follow at each of the
    two finer sizes. Both start at zero, so they can be added to a trained network. It reads the first `blur_terms` of
    `ops.blur_shape`.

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

    linear_output: ClassVar[bool] = True
    estimates_blur: ClassVar[bool] = True
    growable: ClassVar[tuple[str, ...]] = ("coarse", "late", "blur_terms")

    @property
    def stride(self) -> int:  # type: ignore[override]
        return 8 if self.coarse else 4

    @property
    def halo(self) -> int:
        return 4 + 8 * self.outer + max(8 * self.inner, 16 * self.coarse) + 12 * self.late

    def setup(self) -> None:
        self.estimator = BlurEstimator(self.blur_terms, self.late)

    def probe(self, shot: Shot) -> tuple[Array, Array]:
        """Each capture's (B, blur_terms) `ops.blur_shape` as judged from its mosaic, and the (B,) precision of that."""
        return self.estimator(_features(shot, "SAME"))

    def interior(self, shot: Shot) -> Array:
        return self(shot, "VALID")

    @nn.compact
    def __call__(self, shot: Shot, padding: str = "SAME") -> Array:
        if self.is_initializing():
            self.probe(shot)
        assert shot.blur is not None
        features = _features(shot, padding)
        shot_noise = (jnp.log(shot.noise[:, :1] * shot.gains[:, 1:2] + 1e-5) + 8) / 3
        blurs = [shot.blur, shot.softening.blur] if shot.softening else [shot.blur]
        facts = [jnp.concatenate([blur[:, :3], shot_noise, blur[:, 3 : self.blur_terms]], -1) for blur in blurs]
        codes = nn.gelu(nn.Dense(32, name="context")(jnp.stack(facts, 1)))
        context = Context(codes, shot.softening.share[..., None] if shot.softening else None)
        inner = context.halved()
        block = functools.partial(GatedBlock, padding=padding)

        x = _conv(self.width, 3, padding, name="stem")(jnp.concatenate([features.detail, features.sigma], -1) * _SCALE)
        x *= 1 + _zero_dense(self.width, name="color")(_like(features.level, x) - 0.5)
        for _ in range(self.outer):
            x = block()(x, context)
        y = _conv(self.inner_width, 2, "VALID", strides=2, name="down")(x)
        if self.coarse:
            # The packed detail holds little of what is wide: a lens's tail, or a blotch of colour noise.
            half = halve(features.root)
            wide = _conv(self.inner_width, 1, gain=0, name="band")(_band(half, padding) * _SCALE)
            y += _like(wide, y)
            wide = CoarseLevel(self.coarse, padding)(y, half, inner.halved())
            if padding == "VALID":  # the inner blocks need not give more than the coarse ones do
                y = centre_crop(y, *(min(a, b + 4 * self.inner) for a, b in zip(y.shape[1:3], wide.shape[1:3])))
        for _ in range(self.inner):
            y = block()(y, inner)
        if self.coarse:
            y += _like(wide, y)
        for n in range(self.late):
            y = block(gain=0, name=f"late_inner_{n}")(y, inner)
        y = double(_conv(4 * self.width, 1, gain=0.5, name="up")(y))
        x = _like(x, y) + y
        for _ in range(self.outer):
            x = block()(x, context)
        for n in range(self.late):
            x = block(gain=0, name=f"late_outer_{n}")(x, context)
        x = jnp.concatenate([x, Gate(3 * self.width, 1, name="head")(x, context)], -1)
        (missed,) = ops.settle([_zero_dense(48, use_bias=False, name="out")(x)])

        base = self.variable("constants", "base", _base_filter).value
        root = jnp.pad(features.root, ((0, 0), (2, 2), (2, 2), (0, 0)), "edge") if padding == "SAME" else features.root
        estimate = ops.convolve_packed(centre_crop(root, x.shape[1] + 4, x.shape[2] + 4), base)
        return ops.depth_to_space(ops.root_to_linear(estimate + missed / _SCALE), 4, 4)


class Gate(nn.Module):
    """A convolution, one half of whose channels scales the other by 0 to 2."""

    features: int
    size: int
    padding: str = "SAME"

    @nn.compact
    def __call__(self, x: Array, context: Context) -> Array:
        x = _conv(self.features, self.size, self.padding, gain=2)(x)
        scales = 1 + _zero_dense(self.features)(context.codes)[:, None]
        first, last = scales[:, :, :1], scales[:, :, -1:]
        x *= first if context.share is None else first + _like(context.share, x) * (last - first)
        value, gate = jnp.split(x, 2, -1)
        return ops.settle([value * (1 + gate * jax.lax.rsqrt(1 + gate * gate))])[0]


class GatedBlock(nn.Module):
    """A residual pair of 3x3 convolutions with a gate between them."""

    padding: str
    gain: float = 0.2  # of the second's initial variance

    @nn.compact
    def __call__(self, x: Array, context: Context) -> Array:
        change = _conv(x.shape[-1], 3, self.padding, gain=self.gain)(Gate(x.shape[-1], 3, self.padding)(x, context))
        return ops.settle([_like(x, change) + change])[0]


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
        return double(jnp.tile(_conv(width, 1, gain=0, name="up")(x), 4))


class BlurEstimator(nn.Module):
    """Votes on the blur at each place, and weighs the votes by their own confidence."""

    terms: int
    late: int  # further residual layers

    @nn.compact
    def __call__(self, features: Features) -> tuple[Array, Array]:
        energy = (features.detail**2 + features.sigma**2).mean(-1, keepdims=True)
        contrast = jnp.sqrt(_smooth(_smooth(energy, "SAME"), "SAME") + 1e-6)
        x = jnp.concatenate([features.detail / contrast, features.sigma / contrast, jnp.log(contrast * 50) / 2], -1)
        for width, size, stride in ((32, 4, 2), (32, 3, 1), (48, 3, 2), (48, 1, 1)):
            x = nn.relu(nn.Conv(width, (size, size), stride, "VALID", kernel_init=nn.initializers.he_normal())(x))
        for n in range(self.late):
            hidden = nn.relu(_conv(48, 3, gain=2, name=f"late_in_{n}")(x))
            x += _conv(48, 1, gain=0, name=f"late_out_{n}")(hidden)
        first, confidence, rest = jnp.split(_zero_dense(self.terms + 1)(x), [3, 4], -1)
        votes, weights = jnp.concatenate([first, rest], -1), jnp.exp(6 * jnp.tanh(confidence / 6) + 2)
        return (votes * weights).sum((1, 2)) / weights.sum((1, 2)), weights.mean((1, 2, 3))


def _features(shot: Shot, padding: str) -> Features:
    """Worked out on a plane for each site, since XLA does not vectorise over four interleaved channels."""
    sites = ops.settle([shot.mosaic[:, y::2, x::2, None] for y in (0, 1) for x in (0, 1)])
    gains, noise = [shot.gains[:, c, None, None, None] for c in (0, 1, 1, 2)], shot.noise[:, None, None, None]
    roots = ops.settle([ops.linear_to_root(site * gain) for site, gain in zip(sites, gains)])
    red, green, blue = ops.settle([_smooth(root, padding) for root in (roots[0], (roots[1] + roots[2]) / 2, roots[3])])
    levels, sigmas = [red, green, green, blue], []
    for site, gain, level in zip(sites, gains, levels):
        variance = ops.noise_variance(ops.root_to_linear(level) / gain, noise)
        sigmas.append(jnp.sqrt(variance) * gain * ops.root_slope(level) * (_like(site, level) < 1))
    details = [_like(root, level) - level for root, level in zip(roots, levels)]
    return Features(*(jnp.concatenate(ops.settle(planes), -1) for planes in (roots, levels, details, sigmas)))


def _base_filter() -> Array:
    sampling = ops.sensor_sampling(((0, 1), (1, 2)), 3)
    return ops.window_filter(ops.color_prior(), sampling, 2e-3, step=(2, 2), reach=2, free_mean=True).weights


def _smooth(x: Array, padding: str) -> Array:
    x = jnp.pad(x, ((0, 0), (1, 1), (1, 1), (0, 0)), "edge") if padding == "SAME" else x
    x = x[:, :-2] + 2 * x[:, 1:-1] + x[:, 2:]
    return (x[:, :, :-2] + 2 * x[:, :, 1:-1] + x[:, :, 2:]) / 16


def _band(x: Array, padding: str) -> Array:
    smooth = _smooth(x, padding)
    return _like(x, smooth) - smooth


def _like(x: Array, other: Array) -> Array:
    return centre_crop(x, other.shape[1], other.shape[2])


def _conv(
    features: int, size: int, padding: str = "SAME", *, gain: float = 1, strides: int = 1, name: str | None = None
) -> nn.Conv:
    init = nn.initializers.variance_scaling(gain, "fan_in", "normal")
    options = {"kernel_init": init, "conv_general_dilated": {1: _mix, 3: convolve_3x3}.get(size), "name": name}
    return nn.Conv(features, (size, size), strides, padding, use_bias=False, **options)  # type: ignore[arg-type]


def _mix(x: Array, kernel: Array, *_: object, **__: object) -> Array:
    """A 1x1 convolution as a matrix product, whose gradient XLA takes faster."""
    return x @ kernel[0, 0]


_zero_dense = functools.partial(nn.Dense, kernel_init=nn.initializers.zeros)
