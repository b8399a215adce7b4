"""Fitting a look to a reference, in closed form.

Both pictures are blurred first, and the look has far too few numbers to hold detail, so the reference's noise, blocks
and halos stay out of the result. Rare colours and tones weigh nearly as much as common ones, and colours that the
picture lacks are held to the tone curve alone.
"""

import functools

import cv2
import numpy as np

from rawsr_jax import ops
from rawsr_jax.look.pairs import Pairs, color_bins, planes

_BUSY = 0.04  # local contrast at which a sample counts half
_LUMA = np.array([0.3, 0.59, 0.11], np.float32)
_GREY = 0.008  # chroma under which a picture is black and white
_FEWEST = 24  # pixels of the overview that make a tone or a colour, and not an outlier
_RARE, _EVENNESS = 8, 0.5  # a colour weighs its count of samples, plus the first, to the power of one less the second
_FAR, _NEUTRAL_PULL = 0.1, 5e-3  # from how far off a colour is held, and the weight of all such beside the picture's 1
_STIFFNESS = 0.7  # of the tone curve
_RIDGE = np.array([3e-7] + [3e-6] * 3 + [6e-6] * 16 + [2e-5] * 6)
_LOCAL_SMOOTHNESS = np.array([0.03, 0.012, 0.008, 0.004, 0.004])
_LOCAL_RIDGE = np.array([1e-4, 3e-4, 3e-4, 5e-4, 5e-4])


def fit_look(neutral: np.ndarray, pairs: Pairs) -> tuple[ops.Look, bool]:
    """The look that takes `neutral`, a rendering of `pairs.sensor`, to the reference; and whether it removes colour."""
    shown = pairs.reference
    target, own = pairs.reduce_colors(shown, of_sensor=False), pairs.reduce_colors(neutral)
    light, shown_light, blown = neutral @ _LUMA, shown @ _LUMA, own.min(-1) > 0.995
    # Alignment is not exact, and sharpening leaves halos: both matter least where the picture is calm.
    busy = np.maximum(pairs.reduce(light**2) - pairs.reduce(light) ** 2, 0)
    weight = (pairs.reduce(pairs.inside) > 0.97) / (1 + busy / _BUSY**2)
    weight = weight if weight.any() else np.ones_like(weight)
    bins, seen = color_bins(own), weight > 0
    weight = weight / (np.bincount(bins.ravel(), weight.ravel())[bins] + _RARE) ** _EVENNESS
    weight /= weight.sum(dtype=float)
    grey = _is_grey(neutral[pairs.inside], shown[pairs.inside])
    target = np.where((blown | grey)[..., None], (target @ _LUMA)[..., None], target)

    alike = cv2.GaussianBlur(light, (0, 0), pairs.softness + 0.01)
    knots, bends = _fit_tone_curve(alike[pairs.inside], shown_light[pairs.inside])
    # The terms are taken first and blurred after, as the reference was, so blurring biases nothing.
    toned = [ops.tone_curve(plane, knots, bends) for plane in planes(neutral)]
    terms = np.dstack([pairs.reduce(term) for term in ops.color_terms(toned)]).astype(float)
    local_terms = np.stack([pairs.reduce(term) for term in ops.local_terms(toned)]).astype(float)
    prior = np.zeros((3, terms.shape[-1]))
    prior[:, 0], prior[:, 1:4] = 0.5, _LUMA if grey else np.eye(3)
    unseen = _unseen_colors(np.stack([terms[..., c][seen] for c in (1, 2, 3)], -1) + 0.5)
    rows, columns = ((np.arange(n) + 0.5) / n for n in weight.shape)

    local, aim, trust = np.zeros_like(target), target, weight
    for _ in range(3):
        weighted = (terms * trust[..., None]).reshape(-1, terms.shape[-1]).T
        system = weighted @ terms.reshape(weighted.T.shape) + np.diag(_RIDGE) + unseen
        colors = prior + np.linalg.solve(system, weighted @ (aim - local - terms @ prior.T).reshape(-1, 3)).T
        grid = _fit_grid(local_terms, aim - terms @ colors.T, trust, rows, columns)
        local = np.moveaxis((ops.look_field(grid, rows, columns) * local_terms).sum(1), 0, -1)
        fitted = terms @ colors.T + local
        # Where the reference is clipped, overshooting it is no error. Outliers count less on the next pass.
        aim = np.where((target > 0.995) & (fitted > target) | (target < 0.005) & (fitted < target), fitted, target)
        trust = weight / (1 + ((aim - fitted) ** 2).mean(-1) / 0.03**2)
    return ops.Look(*(part.astype(np.float32) for part in (knots, bends, colors, grid))), grey


def _is_grey(neutral: np.ndarray, shown: np.ndarray) -> bool:
    """Whether the reference's (N, 3) pixels lack colour even where the raw has the most, however small that is."""
    own, theirs = (
        functools.reduce(np.maximum, rgb.T) - functools.reduce(np.minimum, rgb.T) for rgb in (neutral, shown)
    )
    most = own >= np.partition(own, -min(_FEWEST, len(own)))[-min(_FEWEST, len(own))]
    return bool(
        own[most].mean() > 4 * _GREY and theirs[most].mean() < _GREY and np.quantile(theirs[::7], 0.99) < 2 * _GREY
    )


def _unseen_colors(toned: np.ndarray) -> np.ndarray:
    """The (26, 26) penalty on changing colours that are far from all of the picture's (N, 3)."""
    lattice = np.indices((7, 7, 7)).reshape(3, -1).T / 6
    known = toned[np.unique(color_bins(toned), return_index=True)[1]]
    distance = np.linalg.norm(lattice[:, None] - known, axis=-1).min(1)
    terms = np.stack(ops.color_terms(list(lattice.T)))
    return terms * (_NEUTRAL_PULL * np.clip(distance / _FAR - 1, 0, 1) / len(lattice)) @ terms.T


def _fit_tone_curve(ours: np.ndarray, theirs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Match the two histograms, which is monotone and survives local edits. Past the data it runs straight to white."""
    ours, theirs, margin = np.sort(ours), np.sort(theirs), min(_FEWEST, len(ours) // 4)
    # Ranks that are evenly spaced follow the common tones, and those of evenly spaced values the rare ones.
    rare = np.searchsorted(ours, np.linspace(ours[margin], ours[-1 - margin], 32))
    ranks = np.sort(
        np.append(np.linspace(0.002, 0.998, 128) * len(ours), rare).astype(int).clip(margin, len(ours) - 1 - margin)
    )
    x, y = ours[ranks], theirs[ranks]
    # A tone that very few pixels have lies on an edge, which the two pictures blur differently.
    support = np.diff(np.searchsorted(ours, [x - 0.01, x + 0.01]), axis=0)[0]
    kept = (y < 0.99) | (x > 0.99)
    kept[0] = True
    x, y, trust = np.maximum(x[kept], 1e-3), y[kept], (support / (support + _FEWEST))[kept]
    nodes = np.linspace(0, 1, ops.KNOTS) ** 1.3 * x[-1]
    ramps = np.clip(x[:, None], nodes[:-1], nodes[1:]) - nodes[:-1]
    # A gain that varies over the picture puts kinks in the match, which would show as contours.
    kinks = _STIFFNESS * x[-1] * np.diff(np.eye(ops.KNOTS - 1), 2, axis=0)
    slopes = np.maximum(
        np.linalg.lstsq(np.vstack([ramps * trust[:, None], kinks]), np.pad(y * trust, (0, len(kinks))))[0], 0
    )
    to_white = (1 - slopes @ np.diff(nodes)) / max(1 - nodes[-1], 0.1)
    onward = max(to_white, 0) if kept.all() else max(slopes[-2:].mean(), 0.5 * y[-1] / nodes[-1])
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
