"""A lens's blur across the frame, from a model's judgement of patches."""

import functools
from typing import Any, NamedTuple

import jax
import numpy as np
from jax import Array

from rawsr_jax import ops
from rawsr_jax.errors import InputError
from rawsr_jax.frame import Frame
from rawsr_jax.measure.patches import SIDE, Patches, overlap
from rawsr_jax.models import Shot, Upscaler, Weights
from rawsr_jax.runtime.stored_jit import StoredJit

_NODES = 17  # along each side of the picture
_REGION = 0.3  # half-diagonals, over which a lens's blur is about even
# These three gave about the least error in the width, on simulated captures of the validation photographs.
_DOUBT = 1.5  # standard errors by which a patch may be softer than it seems
_KEENNESS = 2  # power of its relative precision, by which a patch counts further
_SOFTER = 0.6  # weight of a patch that is softer than the fit
# The rest are in the log of the blur's width.
_CORNERS = 0.6  # the most by which a lens's corners are softer than its centre
_DEFOCUS = 0.3  # further softness at which a patch counts as out of focus
_USUAL_CORNERS, _USUAL_TILT = 0.15, 0.04  # the deviations that are expected before a frame is seen


class BlurField(NamedTuple):
    """Two `ops.blur_shape`s, and (17, 17) shares of the second at nodes that span the picture."""

    sharpest: ops.Values
    softest: ops.Values
    shares: ops.Values


def unknown_blur() -> BlurField:
    """For a model that reads none."""
    blur = np.zeros(ops.BLUR_TERMS, np.float32)
    return BlurField(blur, blur, np.zeros((_NODES, _NODES), np.float32))


def measure_blur(frame: Frame, weights: Weights, patches: Patches, gains: np.ndarray, noise: np.ndarray) -> BlurField:
    """The blur to undo at each place: the lens's, and not the defocus of what lies before or behind the subject."""
    values = patches.values[..., 0] if frame.cell else patches.values
    shot = Shot(values, *(np.tile(facts, (len(values), 1)) for facts in (gains, noise)))  # type: ignore[arg-type]
    blurs, precisions = jax.device_get(_probe(weights.model, weights.variables, shot))
    if not (np.isfinite(blurs).all() and np.isfinite(precisions).all()):
        raise InputError("the model gave values that are not finite; its weights may be damaged")
    (left, top, width, height), along = frame.crop, np.linspace(0, 1, _NODES)
    grid = np.meshgrid(top + height * along, left + width * along, indexing="ij")
    places, nodes = (np.stack(frame.place(y, x), -1) for y, x in (patches.corners.T + SIDE / 2, grid))
    patch = SIDE / (np.hypot(*frame.size) / 2)
    widths, votes = follow_blur(blurs[:, 0], precisions, places, nodes, patch, overlap(frame))
    sharpest, softest = (np.array([w, *np.average(blurs[:, 1:], 0, votes)], "f4") for w in (widths.min(), widths.max()))
    return BlurField(sharpest, softest, ((widths - widths.min()) / (np.ptp(widths) + 1e-6)).astype(np.float32))


def follow_blur(
    widths: np.ndarray, precisions: np.ndarray, places: np.ndarray, nodes: np.ndarray, patch: float, repeats: float
) -> tuple[np.ndarray, np.ndarray]:
    """Log widths at (..., 2) nodes from (N,) estimates at (N, 2) places, and the weight that each estimate had.

    Lengths are in half-diagonals from the centre, as is a `patch`'s side. Each pixel is in `repeats` patches.
    """
    radii, node_radii = (places**2).sum(-1), (nodes**2).sum(-1)
    ceilings = widths + _DOUBT / np.sqrt(precisions)
    # A patch is out of focus if another is surely sharper than any lens could make it, given how far out each lies.
    # The more of the frame is, the less its corners are taken for the lens's.
    further_out, in_focus = np.maximum(radii[:, None] - radii, 0), np.ones_like(widths)
    for _ in range(3):
        excess = (widths[:, None] - ceilings - _CORNERS * in_focus.mean() * further_out).max(1)
        in_focus = np.exp(-((np.maximum(excess, 0) / _DEFOCUS) ** 4))
    votes = precisions * in_focus + 1e-9
    # An unsure patch does not err at random, but gives the usual blur. So sure ones count beyond their precision.
    votes *= (precisions / np.average(precisions, weights=votes)) ** _KEENNESS

    # A lens softens with the square of the radius. Defocus only ever adds, so the fit leans to the sharper patches.
    terms, leaning = np.stack([np.ones_like(radii), radii], 1), votes
    for _ in range(6):
        prior = np.diag([0, repeats / _USUAL_CORNERS**2])
        centre, slope = np.linalg.solve(terms.T * leaning @ terms + prior, terms.T @ (leaning * widths))
        leaning = votes * np.where(widths > centre + slope * radii, _SOFTER, 1)
    # A tilted or decentred lens departs from that, smoothly.
    distances = np.linalg.norm(nodes[..., None, :] - places, axis=-1)
    near = leaning * np.exp(-((distances / _REGION) ** 2) / 2)
    local = near @ (widths - centre - slope * radii) / (near.sum(-1) + repeats / _USUAL_TILT**2)
    # No place is sharpened by more than the patches there allow, whichever nodes it lies between.
    away = np.maximum(distances - patch / 2 - 2**0.5 / (_NODES - 1), 0)
    return np.minimum(centre + slope * node_radii + local, (ceilings + away).min(-1)), leaning


@functools.partial(StoredJit, xla_backend_optimization_level=1)  # it compiles in half the time, and runs as fast
def _probe(model: Upscaler, variables: Any, shot: Shot) -> tuple[Array, Array]:
    return model.apply(variables, shot, method="probe")  # type: ignore[return-value]
