"""Fitting a look to a reference, in closed form.

Both pictures are blurred first, and the look has far too few numbers to hold detail, so the reference's noise, blocks
and halos stay out of the result.
"""

from typing import NamedTuple

import cv2
import numpy as np

from rawsr_jax import ops
from rawsr_jax.engine.registration import Alignment

_SIZE = 192  # samples along the longer side
_LUMA = np.array([0.3, 0.59, 0.11], np.float32)
_GREY = 0.008  # chroma under which a picture is black and white
_RIDGE = np.array([1e-6] + [1e-5] * 3 + [2e-5] * 6 + [2e-5] * 10 + [5e-5] * 6)
_LOCAL_SMOOTHNESS = np.array([0.01, 0.003, 0.002, 0.001, 0.001])
_LOCAL_RIDGE = np.array([1e-4, 3e-4, 3e-4, 1e-4, 1e-4])


class Pairs(NamedTuple):
    """The same places in both pictures, in linear light, each (h, w, ...)."""

    sensor: np.ndarray
    reference: np.ndarray
    weight: np.ndarray  # zero where the reference has no data
    clipped: np.ndarray  # near a saturated site


def pair_up(overview: np.ndarray, alignment: Alignment, gamma: float | None) -> Pairs:
    """Bring an overview and its reference, encoded with `gamma`, to the same small grid and the same softness."""
    height, width = overview.shape[:2]
    scale = alignment.scale(overview.shape)
    linear = ops.decode(np.ascontiguousarray(alignment.reference), gamma)
    if scale > 1:
        linear = cv2.resize(linear, None, fx=1 / scale, fy=1 / scale, interpolation=cv2.INTER_AREA)
    linear, inside = alignment.resample(linear, overview.shape)
    step = max(max(height, width) / _SIZE, 1)
    sigma, coarseness = max(0.6 * step, 1.2), max(1 / scale**2 - 1, 0) / 4  # what a small reference already has

    def reduce(image: np.ndarray, blur: float) -> np.ndarray:
        blurred = cv2.GaussianBlur(image.astype(np.float32), (0, 0), blur)
        return np.atleast_3d(cv2.resize(blurred, (round(width / step), round(height / step))))

    wide = float(np.sqrt(sigma**2 + coarseness))
    sensor, root = reduce(overview, wide), np.sqrt(np.maximum(overview.mean(-1), 0))
    mean = reduce(root, wide)[..., 0]
    # Blurring and a curve do not commute, and alignment is not exact: both matter least where the picture is calm.
    busy = np.maximum(reduce(root**2, wide)[..., 0] - mean**2, 0) / (mean + 0.05) ** 2
    weight = (reduce(inside, wide)[..., 0] > 0.97) / (1 + busy / 0.07**2)
    return Pairs(sensor, reduce(linear, sigma), weight, reduce(overview.max(-1) > 0.98, wide)[..., 0] > 0.05)


def white_balance(pairs: Pairs, matrix: np.ndarray, gains: np.ndarray) -> np.ndarray:
    """The gains that give the reference's greys, for a raw that states none; `gains` if nothing is well exposed."""
    wanted = pairs.reference @ np.linalg.pinv(matrix).T
    usable = (pairs.weight > 0) & ~pairs.clipped & (wanted.min(-1) > 0.01) & (wanted.max(-1) < 0.9)
    usable &= pairs.sensor.min(-1) > 1e-4
    if not usable.any():
        return gains
    wanted, ratios = np.log(wanted[usable]), np.log(wanted[usable] / pairs.sensor[usable])
    greyest = wanted.std(1) <= np.quantile(wanted.std(1), 0.3)
    found = np.exp(np.median((ratios - ratios.mean(1, keepdims=True))[greyest], 0))
    return found / found.min()


def fit_look(neutral: np.ndarray, pairs: Pairs, gamma: float | None) -> tuple[ops.Look, bool]:
    """The look that takes `neutral`, a rendering of `pairs.sensor`, to the reference; and whether it removes colour."""
    target = ops.encode(pairs.reference, gamma).astype(float)
    blown = neutral.min(-1) > 0.995
    weight = pairs.weight * (blown | ~pairs.clipped)
    weight = weight if weight.any() else np.ones_like(weight)
    weight, seen = weight / weight.sum(), weight > 0
    chroma, own_chroma = (np.quantile(np.ptp(image[seen], axis=-1), 0.995) for image in (target, neutral))
    grey = bool(chroma < _GREY and (own_chroma > 4 * _GREY or chroma < 1e-4))
    target = np.where((blown | grey)[..., None], (target @ _LUMA)[..., None], target)

    knots, bends = _fit_tone_curve(neutral[seen] @ _LUMA, target[seen] @ _LUMA)
    toned = [ops.tone_curve(neutral[..., c].astype(float), knots, bends) for c in range(3)]
    terms, local_terms = np.stack(ops.color_terms(toned), -1), np.stack(ops.local_terms(toned))
    prior = np.zeros((3, terms.shape[-1]))
    prior[:, 0], prior[:, 1:4] = 0.5, _LUMA if grey else np.eye(3)
    rows, columns = ((np.arange(n) + 0.5) / n for n in weight.shape)

    local, aim, trust = np.zeros_like(target), target, weight
    for _ in range(3):
        weighted = (terms * trust[..., None]).reshape(-1, terms.shape[-1]).T
        system = weighted @ terms.reshape(weighted.T.shape) + np.diag(_RIDGE)
        colors = prior + np.linalg.solve(system, weighted @ (aim - local - terms @ prior.T).reshape(-1, 3)).T
        grid = _fit_grid(local_terms, aim - terms @ colors.T, trust, rows, columns)
        local = np.moveaxis((ops.look_field(grid, rows, columns) * local_terms).sum(1), 0, -1)
        fitted = terms @ colors.T + local
        # Where the reference is clipped, overshooting it is no error. Outliers count less on the next pass.
        aim = np.where((target > 0.995) & (fitted > target) | (target < 0.005) & (fitted < target), fitted, target)
        trust = weight / (1 + ((aim - fitted) ** 2).mean(-1) / 0.03**2)
    return ops.Look(*(part.astype(np.float32) for part in (knots, bends, colors, grid))), grey and own_chroma > _GREY


def _fit_tone_curve(ours: np.ndarray, theirs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Match the two histograms, which is monotone and survives local edits. Past the data the curve runs straight."""
    shares = np.linspace(0.002, 0.998, 128)
    x, y = np.quantile(ours, shares), np.quantile(theirs, shares)
    kept = (y < 0.99) | (x > 0.99)
    kept[0] = True
    x, y = np.append(0, np.maximum(x[kept], 1e-3)), np.append(0, y[kept])
    nodes = np.linspace(0, 1, ops.KNOTS) ** 1.3 * x[-1]
    values = np.interp(nodes, x, y)
    slopes = np.diff(values) / np.diff(nodes)
    onward = max(slopes[-2:].mean(), 0.5 * values[-1] / nodes[-1])
    return nodes, np.diff(np.append(slopes, onward), prepend=0)


def _fit_grid(
    terms: np.ndarray, residual: np.ndarray, weight: np.ndarray, rows: np.ndarray, columns: np.ndarray
) -> np.ndarray:
    """Least squares for the local weights, with a penalty on differences that carries them smoothly past the data."""
    count, nodes = len(terms), ops.NODES
    down, across = ops.node_weights(rows), ops.node_weights(columns)
    down_pairs, across_pairs = ((w[:, :, None] * w[:, None]).reshape(len(w), -1) for w in (down, across))
    weighted = terms * weight * nodes**2
    system = (down_pairs.T @ (weighted[:, None] * terms) @ across_pairs).reshape(count, count, *(nodes,) * 4)
    system = system.transpose(0, 2, 4, 1, 3, 5).reshape(count * nodes**2, -1)
    right = down.T @ (weighted[None] * np.moveaxis(residual, -1, 0)[:, None]) @ across
    steps = np.diff(np.eye(nodes), axis=0)
    roughness = np.kron(steps.T @ steps, np.eye(nodes)) + np.kron(np.eye(nodes), steps.T @ steps)
    system += np.kron(np.diag(_LOCAL_SMOOTHNESS), roughness) + np.diag(_LOCAL_RIDGE.repeat(nodes**2))
    return np.linalg.solve(system, right.reshape(3, -1).T).reshape(count, nodes, nodes, 3).transpose(1, 2, 3, 0)
