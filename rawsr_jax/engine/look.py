"""Fitting a look to a reference, in closed form.

Both pictures are blurred first, and the look has far too few numbers to hold detail, so the reference's noise, blocks
and halos stay out of the result.
"""

import functools
from typing import NamedTuple

import cv2
import numpy as np

from rawsr_jax import ops
from rawsr_jax.engine.registration import Alignment

_SIZE = 192  # samples along the longer side
_SIGMA = 1.0  # of the blur, in those samples
_BUSY = 0.04  # local contrast at which a sample counts half
_LUMA = np.array([0.3, 0.59, 0.11], np.float32)
_GREY = 0.008  # chroma under which a picture is black and white
_STIFFNESS = 0.7  # of the tone curve
_MATRIX_RIDGE = 1e-4
_RIDGE = np.array([3e-7] + [3e-6] * 3 + [6e-6] * 16 + [2e-5] * 6)
_LOCAL_SMOOTHNESS = np.array([0.03, 0.012, 0.008, 0.004, 0.004])
_LOCAL_RIDGE = np.array([1e-4, 3e-4, 3e-4, 1e-4, 1e-4])


class Pairs(NamedTuple):
    """An overview and its encoded reference on one grid, each (H, W, ...)."""

    sensor: np.ndarray
    reference: np.ndarray
    inside: np.ndarray  # where the reference has data
    saturated: np.ndarray
    softness: float  # how much more blurred a small reference is, in pixels

    def reduce(self, plane: np.ndarray, *, of_sensor: bool = True) -> np.ndarray:
        """An (H, W) plane on the small grid that a look is fitted on. Both pictures come out equally soft."""
        step = max(max(plane.shape) / _SIZE, 1)
        size = [max(round(n / step), 1) for n in plane.shape[::-1]]
        small = cv2.resize(np.asarray(plane, np.float32), size, interpolation=cv2.INTER_AREA)
        return cv2.GaussianBlur(small, (0, 0), float(np.hypot(_SIGMA, of_sensor * self.softness / step)))

    def clipped(self) -> np.ndarray:
        """Where on the small grid a site nearby is saturated."""
        return self.reduce(self.saturated) > 0.05


def pair_up(overview: np.ndarray, sensor: np.ndarray, alignment: Alignment) -> Pairs:
    """Resample a reference to the overview. `sensor` is that without its shading, and so saturates at 1."""
    scale, shown = alignment.scale(overview.shape), np.ascontiguousarray(alignment.reference)
    if scale > 1:
        shown = cv2.resize(shown, None, fx=1 / scale, fy=1 / scale, interpolation=cv2.INTER_AREA)
    shown, inside = alignment.resample(shown, overview.shape)
    return Pairs(
        overview,
        shown.clip(0, 1),
        inside,
        functools.reduce(np.maximum, _planes(sensor)) > 0.98,
        max(1 / scale**2 - 1, 0) ** 0.5 / 2,
    )


def white_balance(pairs: Pairs, matrix: np.ndarray, gamma: float | None, gains: np.ndarray) -> np.ndarray:
    """The gains that give the reference's greys, for a raw that states none; `gains` if nothing is well exposed."""
    sensor = np.dstack([pairs.reduce(plane) for plane in _planes(pairs.sensor)])
    wanted = (
        np.dstack([pairs.reduce(plane, of_sensor=False) for plane in _planes(ops.decode(pairs.reference, gamma))])
        @ np.linalg.pinv(matrix).T
    )
    usable = (pairs.reduce(pairs.inside) > 0.97) & ~pairs.clipped() & (sensor.min(-1) > 1e-4)
    usable &= (wanted.min(-1) > 0.01) & (wanted.max(-1) < 0.9)
    if not usable.any():
        return gains
    wanted, ratios = np.log(wanted[usable]), np.log(wanted[usable] / sensor[usable])
    greyest = wanted.std(1) <= np.quantile(wanted.std(1), 0.3)
    found = np.exp(np.median((ratios - ratios.mean(1, keepdims=True))[greyest], 0))
    return found / found.min()


def camera_matrix(pairs: Pairs, gains: np.ndarray, guess: np.ndarray, gamma: float | None) -> np.ndarray:
    """The (3, 3) matrix from white-balanced values to the reference's linear RGB, for a camera that is not known.

    The reference's tone curve is undone first. Where its colours leave the matrix open, it stays near `guess`.
    """
    sensor = np.dstack([pairs.reduce(plane) for plane in _planes(pairs.sensor)]) * gains
    shown = np.dstack([pairs.reduce(plane, of_sensor=False) for plane in _planes(ops.decode(pairs.reference, gamma))])
    usable = (pairs.reduce(pairs.inside) > 0.97) & ~pairs.clipped() & (shown.max(-1) < 0.9) & (shown.min(-1) > 0.004)
    if usable.sum() < 16:
        return guess
    sensor, shown, matrix = sensor[usable], shown[usable], guess
    weights = 1 / (sensor[:, 1:2].clip(0) + 0.02) / np.sqrt(len(sensor))
    colors, shares = (sensor[:, ::2] - sensor[:, 1:2]) * weights, np.linspace(0, 1, 33)
    for _ in range(16):
        untoned = np.interp(shown, np.quantile(shown, shares), np.quantile(sensor @ matrix.T, shares))
        wanted = colors.T @ ((untoned - sensor[:, 1:2]) * weights) + _MATRIX_RIDGE * guess.T[::2]
        red, blue = np.linalg.solve(colors.T @ colors + _MATRIX_RIDGE * np.eye(2), wanted)
        matrix = np.stack([red, 1 - red - blue, blue], 1)  # each row sums to 1, which keeps white
    return matrix if np.linalg.det(matrix) > 0.5 else guess  # a grey reference shows no colours


def fit_look(neutral: np.ndarray, pairs: Pairs) -> tuple[ops.Look, bool]:
    """The look that takes `neutral`, a rendering of `pairs.sensor`, to the reference; and whether it removes colour."""
    shown = pairs.reference
    target, own = (
        np.dstack([pairs.reduce(p, of_sensor=i is neutral) for p in _planes(i)]).astype(float) for i in (shown, neutral)
    )
    light, shown_light, blown = neutral @ _LUMA, shown @ _LUMA, own.min(-1) > 0.995
    # Alignment is not exact, and sharpening leaves halos: both matter least where the picture is calm.
    busy = np.maximum(pairs.reduce(light**2) - pairs.reduce(light) ** 2, 0)
    weight = (pairs.reduce(pairs.inside) > 0.97) * (blown | ~pairs.clipped()) / (1 + busy / _BUSY**2)
    weight = weight if weight.any() else np.ones_like(weight)
    weight, seen = weight / weight.sum(dtype=float), weight > 0
    chroma, own_chroma = (np.quantile(np.ptp(image[seen], axis=-1), 0.995) for image in (target, own))
    grey = bool(chroma < _GREY and (own_chroma > 4 * _GREY or chroma < 1e-4))
    target = np.where((blown | grey)[..., None], (target @ _LUMA)[..., None], target)

    alike = cv2.GaussianBlur(light, (0, 0), pairs.softness + 0.01)
    knots, bends = _fit_tone_curve(alike[pairs.inside][::3], shown_light[pairs.inside][::3])
    # The terms are taken first and blurred after, as the reference was, so blurring biases nothing.
    toned = [ops.tone_curve(plane, knots, bends) for plane in _planes(neutral)]
    terms = np.dstack([pairs.reduce(term) for term in ops.color_terms(toned)]).astype(float)
    local_terms = np.stack([pairs.reduce(term) for term in ops.local_terms(toned)]).astype(float)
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
    x, y = np.maximum(x[kept], 1e-3), y[kept]
    nodes = np.linspace(0, 1, ops.KNOTS) ** 1.3 * x[-1]
    ramps = np.clip(x[:, None], nodes[:-1], nodes[1:]) - nodes[:-1]
    # A gain that varies over the picture puts kinks in the match, which would show as contours.
    kinks = _STIFFNESS * x[-1] * np.diff(np.eye(ops.KNOTS - 1), 2, axis=0)
    slopes = np.maximum(np.linalg.lstsq(np.vstack([ramps, kinks]), np.pad(y, (0, len(kinks))))[0], 0)
    onward = max(slopes[-2:].mean(), 0.5 * y[-1] / nodes[-1])
    return nodes.astype(np.float32), np.diff(np.append(slopes, onward), prepend=0).astype(np.float32)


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


def _planes(image: np.ndarray) -> list[np.ndarray]:
    return list(np.ascontiguousarray(np.moveaxis(image, -1, 0)))
