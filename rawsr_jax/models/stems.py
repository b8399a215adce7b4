"""What `fast` sees of each kind of sensor: its 2x2 blocks in root units (`ops.linear_to_root`), as level and detail.

A Bayer block has four values. A full-colour block has those four and eight more, so its network can start from the
Bayer weights. X-Trans is lifted to full colour by a fixed Bayesian filter. Each value has a plane of its own here,
since XLA does not vectorise over a few interleaved channels.
"""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from rawsr_jax import ops
from rawsr_jax.models.base import Shot
from rawsr_jax.runtime.hints import settle
from rawsr_jax.sampling import RGGB, SENSORS, XTRANS, Sampling

_SITES = list(np.ndindex(2, 2))
_BAYER: list[tuple[int, ...]] = [(RGGB[y][x], y, x) for y, x in _SITES]  # colour, row and column
_ALL = list(np.ndindex(3, 2, 2))
_NOISE = 2e-3  # over the prior's variance, in the fixed filters. The network makes up for any other


class Features(NamedTuple):
    """Each is (B, H / 2, W / 2, ...). Four channels are red, green, green and blue."""

    root: Array  # all 4 or 12 values of the block
    block: Array  # 4: each colour's mean over the block, or Bayer's own sites
    level: Array  # 4: the local mean
    detail: Array  # 4: the difference from that at Bayer's sites
    sigma: Array  # 4: the noise, and zero where the sensor is saturated
    more: Array  # 0 or 8: the detail of the other values
    measured: Array  # 0, or for X-Trans 4: the detail of the colour that each site has


def features(shot: Shot, sampling: Sampling, lift: Array | None) -> Features:
    """`lift` is the `lifting_filter`, for X-Trans."""
    gains, noise = [shot.gains[:, c, None, None, None] for c in range(3)], shot.noise[:, None, None, None]
    values = shot.mosaic if sampling.cell is None else shot.mosaic[..., None]
    places = _BAYER if sampling.cell else _ALL
    sites = _planes(values, places)
    if lift is None:
        roots = dict(zip(places, settle([ops.linear_to_root(sites[p] * gains[p[0]]) for p in places])))
    else:
        roots = _planes(_lifted(shot, lift), _ALL)
    means = [
        jnp.asarray(sum(planes) / len(planes))
        for planes in ([r for p, r in roots.items() if p[0] == c] for c in range(3))
    ]
    smooth = settle([ops.binomial(mean, axes=(1, 2), same=True) for mean in means])
    details = {place: root - smooth[place[0]] for place, root in roots.items()}

    def sigma(color: int, site: Array) -> Array:
        return ops.root_noise(ops.root_to_linear(smooth[color]), gains[color], noise) * (site < 1)

    def measured(y: int, x: int) -> Array:
        colors = ops.site_colors([row[x::2] for row in XTRANS[y::2]], smooth[0].shape[1:3])[..., None]
        return jnp.where(colors == 0, details[0, y, x], jnp.where(colors == 1, details[1, y, x], details[2, y, x]))

    def joined(planes: list[Array]) -> Array:
        return jnp.concatenate(settle(planes), -1) if planes else smooth[0][..., :0]

    return Features(
        root=joined(list(roots.values())),
        block=joined([roots[p] if sampling.cell == RGGB else means[p[0]] for p in _BAYER]),
        level=joined([smooth[p[0]] for p in _BAYER]),
        detail=joined([details[p] for p in _BAYER]),
        sigma=joined([sigma(p[0], sites[p]) for p in _BAYER]),
        more=joined([detail for p, detail in details.items() if p not in _BAYER]),
        measured=joined([] if lift is None else [measured(y, x) for y, x in _SITES]),
    )


def base_filter(sampling: Sampling) -> Array:
    """The Bayesian filter from `Features.root` to the (3, 4, 4) outputs of a block, for `ops.convolve_packed`."""
    sampling, reach = (sampling, 2) if sampling.cell == RGGB else (SENSORS["linear"], 1)
    return ops.window_filter(ops.color_prior(), sampling, _NOISE, step=(2, 2), reach=reach, free_mean=True).weights


def lifting_filter() -> Array:
    """(2, 2, 36, 108) Bayesian estimate of a 6x6 X-Trans cell in full colour, from the 12x12 sites around it."""
    sampling = SENSORS["xtrans"]
    samples = sampling.samples(18, 18).reshape(18, 18, 3)[3:-3, 3:-3].reshape(-1, 3)
    targets = SENSORS["linear"].samples(18, 18).reshape(18, 18, 3, 3)[6:-6, 6:-6].reshape(-1, 3)
    prior, footprint = ops.color_prior(), np.array(sampling.footprint)
    weights = ops.solve(prior, footprint, samples, targets, _NOISE / 10, free_mean=True, sampled=True).weights
    return jnp.einsum("YXChywx->hwyxCYX", weights.reshape(6, 6, 3, 2, 6, 2, 6)).reshape(2, 2, 36, -1)


def _lifted(shot: Shot, lift: Array) -> Array:
    gains = shot.gains[:, ops.site_colors(XTRANS, shot.mosaic.shape[1:])]
    root = ops.pad_mosaic(ops.linear_to_root(shot.mosaic * gains), 3, (3, 3), (6, 6), row_axis=1)
    return ops.depth_to_space(ops.convolve_packed(ops.space_to_depth(root[..., None], 6, 6), lift), 6, 6)


def _planes(values: Array, places: list[tuple[int, ...]]) -> dict[tuple[int, ...], Array]:
    return dict(zip(places, settle([values[:, y::2, x::2, c % values.shape[-1], None] for c, y, x in places])))
