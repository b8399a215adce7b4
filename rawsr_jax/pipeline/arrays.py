"""`rawsr_jax.restore`: the pipeline for a capture in memory."""

import numpy as np
from numpy.typing import ArrayLike

from rawsr_jax.errors import InputError
from rawsr_jax.frame import MAX_PIXELS, Box, Frame
from rawsr_jax.measure.measurements import measure_frame
from rawsr_jax.measure.overview import overview
from rawsr_jax.models import Weights
from rawsr_jax.models.choice import Model, open_model, weights_for
from rawsr_jax.pipeline.controls import Controls
from rawsr_jax.pipeline.enlarger import Enlarger, Finish, check_scale, compile_ahead
from rawsr_jax.sampling import BAYER_ORDERS, XTRANS, Cell, bayer_cell, repeating_cell

_LEAST_SIDE = 22
_FAR_OUT = 2  # no noise takes a value of 0..1 this far from zero


def restore(
    mosaic: ArrayLike,
    pattern: str | ArrayLike = "RGGB",
    white_balance: ArrayLike = (1, 1, 1),
    noise: ArrayLike | None = None,
    scale: float = 2,
    *,
    model: Model = "fast",
    strength: float = 1.0,
    denoise: float = 1.0,
) -> np.ndarray:
    """Sensor values of 0..1, with black removed, to linear, white-balanced camera RGB as (scale H, scale W, 3) float32.

    `mosaic` is (H, W) with a `pattern`, or (H, W, 3). The pattern is a Bayer order, "xtrans", or an array of 0, 1 and 2
    for red, green and blue; 3 is a second green, as in rawpy. `noise` is (shot, read), for a variance of shot times the
    value plus read, and is measured if it is None. Raises `InputError`.
    """
    check_scale(scale)
    controls, values, model = Controls(strength, denoise), _checked(np.asarray(mosaic)), open_model(model)
    gains = _numbers(white_balance, 3, "white_balance must be three positive numbers", least=1e-3)
    level = (
        None if noise is None else _numbers(noise, 2, "noise must be None, or (shot, read) variances from 0", least=0)
    )
    cell, whole = _cell(pattern, values.shape) if values.ndim == 2 else None, Box(0, 0, values.shape[1], len(values))
    frame = Frame(np.atleast_3d(values), cell, np.zeros((1, 1, 1)), np.ones(3), gains / gains.min(), np.eye(3), whole)
    if isinstance(model, Weights) and not (model.model.takes(frame.sampling) and model.model.linear_output):
        raise InputError(f"those weights do not give linear values for a {frame.sampling.title}")
    weights = weights_for(model, frame.sampling)
    compile_ahead(frame, weights, controls)
    measured = measure_frame(frame, overview(frame), weights, level)
    result = Enlarger(frame, measured, Finish(None, dtype="float32"), controls, scale=scale).pixels()
    rows = result.reshape(len(result), -1)  # NumPy is slow over three interleaved channels
    rows *= np.tile(gains, result.shape[1])
    return result


def _checked(values: np.ndarray) -> np.ndarray:
    if values.ndim < 2 or values.shape[2:] not in ((), (3,)) or min(values.shape[:2]) < _LEAST_SIDE:
        raise InputError(f"a capture is (H, W) or (H, W, 3), from {_LEAST_SIDE} pixels a side, not {values.shape}")
    if len(values) * values.shape[1] > MAX_PIXELS:
        raise InputError(f"the capture is over the limit of {MAX_PIXELS // 10**6} MP")
    if "float" not in values.dtype.name:
        raise InputError(f"a capture is floats of 0..1, not {values.dtype}: subtract black, and divide by what is left")
    values = values.astype(np.float32, copy=False)
    if not -_FAR_OUT < values.min() <= values.max() < _FAR_OUT:
        raise InputError(f"a capture is finite values of 0..1, and this runs from {values.min():g} to {values.max():g}")
    return values


def _numbers(given: ArrayLike, count: int, rule: str, least: float) -> np.ndarray:
    values = np.asarray(given)
    if (
        values.shape != (count,)
        or values.dtype.kind not in "iuf"
        or not (np.isfinite(values) & (values >= least)).all()
    ):
        raise InputError(f"{rule}, not {given!r}")
    return values.astype(np.float32)


def _cell(pattern: str | ArrayLike, shape: tuple[int, ...]) -> Cell:
    if isinstance(pattern, str) and pattern.upper() in (*BAYER_ORDERS, "XTRANS"):
        return bayer_cell(pattern.upper()) if pattern.upper() in BAYER_ORDERS else XTRANS
    colors = np.asarray(pattern)
    if colors.ndim == 2 and colors.dtype.kind in "iu":
        colors = np.tile(np.where(colors == 3, 1, colors), 1 if colors.shape == shape else (8, 8))
        if (cell := repeating_cell(colors)) and np.array_equal(np.unique(cell), [0, 1, 2]):
            return cell
    raise InputError(
        f"the pattern must be one of {', '.join(BAYER_ORDERS)} and xtrans, or an array of 0, 1 and 2 that repeats "
        "after at most 8 pixels"
    )
