"""Measuring a frame's colour fringes from its own edges, by Lucas and Kanade's method."""

import cv2
import numpy as np

from rawsr_jax import ops
from rawsr_jax.frame import Frame
from rawsr_jax.measure.patches import SIDE, Patches, overlap

_BLOCK = 10  # halved pixels a side, over which a colour is taken as green times a gain
_RIM = 4  # halved pixels of a patch that its filters spoil
_ROUNDS = 4
_EXPECTED = np.array([0.15, 0.15, 1.0, 0.7])  # size of each term, in raw pixels, before a frame is seen
_BLOCK_ERROR = 0.15  # raw pixels by which even a perfect block errs: aliasing, and edges where the hue changes
_LEAST = 0.08  # raw pixels; a smaller shift cannot be seen, and is left


def measure_fringes(frame: Frame, patches: Patches) -> np.ndarray:
    """(2, 4) `ops.fringe_shift` terms of red and blue. They are zero where the frame shows no shift."""
    terms = np.zeros((2, 4), np.float32)
    if frame.channels != 3 or (frame.cell and not _well_mixed(np.array(frame.cell))):
        return terms
    (red, green, blue), usable = _detail(frame, patches)
    y, x = frame.place(*(patches.corners.T + SIDE / 2))
    unit_shifts = np.array([ops.fringe_shift(term, y, x) for term in np.eye(4)]).T  # (N, 2, 4)
    for own, plane in zip(terms, (red, blue)):
        for _ in range(_ROUNDS):
            information, pull = _evidence(plane, _moved(green, unit_shifts @ own), usable)
            system = np.einsum("nia,nij,njb->ab", unit_shifts, information, unit_shifts, optimize=True) / overlap(frame)
            wanted = np.einsum("nia,ni->a", unit_shifts, pull) / overlap(frame) - own / _EXPECTED**2
            step = np.linalg.solve(system + np.diag(_EXPECTED**-2), wanted)
            own += step
            if np.abs(unit_shifts @ step).max() < _LEAST / 2:
                break
        # Chance alone gives this statistic of four terms a mean of 4, and passes 18 once in a thousand frames.
        if np.abs(unit_shifts @ own).max() < _LEAST or own @ system @ own < 18:
            own[:] = 0
    return terms


def _well_mixed(cell: np.ndarray) -> bool:
    """Whether every site has each colour beside it, as `ops.remove_fringes` needs."""
    windows = np.lib.stride_tricks.sliding_window_view(np.pad(cell, 1, "wrap"), (3, 3))
    return all((windows == color).any((2, 3)).all() for color in range(3))


def _detail(frame: Frame, patches: Patches) -> tuple[list[np.ndarray], np.ndarray]:
    """Each colour's (N, 48, 48) band of detail in root units, and the (N, blocks) that have no saturated site."""
    count, cell = len(patches.values), frame.sampling.cell
    colors = np.tile(cell, (SIDE // len(cell) + 1, SIDE // len(cell[0]) + 1))[:SIDE, :SIDE] if cell else None
    root, bands = np.sqrt(np.maximum(patches.values, 0) + np.float32(0.004)), []
    for color in range(3):
        known = np.asarray(colors == color, np.float32) if cell else np.ones((SIDE, SIDE), np.float32)
        tall = (root[..., 0 if cell else color] * known).reshape(-1, SIDE)
        half = (cv2.pyrDown(tall).reshape(count, SIDE // 2, -1) / (cv2.pyrDown(known) + 1e-9)).reshape(-1, SIDE // 2)
        bands.append(
            (cv2.GaussianBlur(half, (5, 5), 0.7) - cv2.GaussianBlur(half, (7, 7), 1.6)).reshape(count, SIDE // 2, -1)
        )
    full = cv2.dilate((patches.values.max(-1) >= 1).astype("u1").reshape(-1, SIDE), np.ones((5, 5), "u1"))
    return bands, _blocks(full.reshape(count, SIDE, SIDE)[:, ::2, ::2]).mean(-1) < 0.05


def _moved(planes: np.ndarray, shifts: np.ndarray) -> np.ndarray:
    """Each of (N, h, w) halved planes, moved by its (N, 2) shift in raw pixels."""
    flags, size = cv2.INTER_CUBIC, planes.shape[:0:-1]
    matrices = [np.array([[1, 0, dx / 2], [0, 1, dy / 2]]) for dy, dx in shifts]
    return np.stack([cv2.warpAffine(plane, matrix, size, flags=flags) for plane, matrix in zip(planes, matrices)])


def _evidence(plane: np.ndarray, green: np.ndarray, usable: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The (N, 2, 2) information about a further shift of `plane` from `green`, and (N, 2) that times the shift."""
    taps, tall = np.array([[-1, 8, 0, -8, 1]], np.float32) / 24, green.reshape(-1, green.shape[-1])
    slopes = [cv2.filter2D(tall, -1, kernel).reshape(green.shape) for kernel in (taps.T, taps)]
    signals = np.stack([_blocks(signal) for signal in (green, plane, *slopes)], -2)
    moments = (signals @ signals.swapaxes(-1, -2)).astype(float) + 1e-9 * np.eye(4)
    gain = moments[..., 0, 1] / moments[..., 0, 0]
    rest = (
        moments[..., 1:, 1:] - moments[..., 1:, :1] * moments[..., :1, 1:] / moments[..., :1, :1]
    )  # of what green leaves
    # Neighbouring errors are alike, so a block holds about a quarter as many independent ones as pixels.
    variance = rest[..., 0, 0] / (_BLOCK**2 / 4) + _BLOCK_ERROR**2 * gain**2 * (rest[..., 1, 1] + rest[..., 2, 2])
    weight = usable * (gain > 0) * gain / variance
    return ((weight * gain)[..., None, None] * rest[..., 1:, 1:]).sum(1), (weight[..., None] * rest[..., 0, 1:]).sum(1)


def _blocks(planes: np.ndarray) -> np.ndarray:
    inner = planes[:, _RIM:-_RIM, _RIM:-_RIM]
    across = inner.shape[1] // _BLOCK
    return inner.reshape(len(planes), across, _BLOCK, across, _BLOCK).swapaxes(2, 3).reshape(len(planes), across**2, -1)
