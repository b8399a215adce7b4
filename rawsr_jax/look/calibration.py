"""What a reference can tell of a camera whose file states no white balance, or whose matrix is not known."""

import numpy as np

from rawsr_jax import ops
from rawsr_jax.look.pairs import Pairs

_MATRIX_RIDGE = 1e-4


def white_balance(pairs: Pairs, matrix: np.ndarray, gamma: float | None, gains: np.ndarray) -> np.ndarray:
    """The gains that give the reference's greys, for a raw that states none; `gains` if nothing is well exposed."""
    sensor = pairs.reduce_colors(pairs.sensor)
    wanted = pairs.reduce_colors(ops.decode(pairs.reference, gamma), of_sensor=False) @ np.linalg.pinv(matrix).T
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
    sensor = pairs.reduce_colors(pairs.sensor) * gains
    shown = pairs.reduce_colors(ops.decode(pairs.reference, gamma), of_sensor=False)
    usable = (pairs.reduce(pairs.inside) > 0.97) & ~pairs.clipped() & (shown.max(-1) < 0.9) & (shown.min(-1) > 0.004)
    if usable.sum() < 16:
        return guess
    sensor, shown, matrix = sensor[usable], shown[usable], guess
    weights = 1 / (sensor[:, 1:2].clip(0) + 0.02) / np.sqrt(len(sensor))
    colors, shares = (sensor[:, ::2] - sensor[:, 1:2]) * weights, np.linspace(0, 1, 33)
    for _ in range(4):
        untoned = np.interp(shown, np.quantile(shown, shares), np.quantile(sensor @ matrix.T, shares))
        wanted = colors.T @ ((untoned - sensor[:, 1:2]) * weights) + _MATRIX_RIDGE * guess.T[::2]
        red, blue = np.linalg.solve(colors.T @ colors + _MATRIX_RIDGE * np.eye(2), wanted)
        matrix = np.stack([red, 1 - red - blue, blue], 1)  # each row sums to 1, which keeps white
    return matrix if np.linalg.det(matrix) > 0.5 else guess  # a grey reference shows no colours
