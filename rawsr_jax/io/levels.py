"""Checks on a raw's values that its header cannot make."""

import numpy as np

from rawsr_jax.errors import InputError
from rawsr_jax.frame import Cell

_ZERO_ROWS = 0.25  # of a stripped file
_BINS = np.linspace(0.8, 1, 21)  # of the range, in which a sensor may saturate early


def check_plausible(counts: np.ndarray, black: np.ndarray, white: float) -> None:
    """LibRaw unpacks some stripped files without complaint, to zeros or to random bits."""
    rows = counts[:: max(len(counts) // 128, 1), :, 0].astype(np.float32)
    random = min(np.median(np.abs(rows[:, n:] - rows[:, :-n])) for n in (2, 12)) > 0.25 * white
    if black.max() >= white or random or np.mean(~rows.any(1)) > (_ZERO_ROWS if black.min() > 0 else 0.99):
        raise InputError("it holds no picture: its image data has been stripped or is damaged")


def mend_early_saturation(counts: np.ndarray, cell: Cell, black: float, white: float, gains: np.ndarray) -> None:
    """Where green saturates below the stated white, which would turn blown areas pink, lift its top end in place.

    The evidence is a pile of equal greens with nothing above, whose red and blue are brighter still. Values under
    the top end keep their scale.
    """
    colors, (rows, columns) = np.array(cell), np.shape(cell)
    skip = max(min(counts.shape[:2]) // 1024, 1)
    whole = counts[: len(counts) // rows * rows, : counts.shape[1] // columns * columns, 0]
    red, green, blue = (
        (whole[y :: rows * skip, x :: columns * skip] - np.float32(black)) / np.float32(white - black)
        for y, x in (np.argwhere(colors == color)[0] for color in range(3))
    )
    heights = np.histogram(np.minimum(green, 1), _BINS)[0]
    peak = 4 + int(heights[4:].argmax())
    pile, level = heights[peak - 1 : peak + 2].sum(), _BINS[peak]
    if level > 0.985 or pile < 50 or pile < 5 * max(heights[peak - 4 : peak - 1].sum(), heights[peak + 2 :].sum()):
        return
    if np.median(np.minimum(red * gains[0], blue * gains[2])[green >= level]) > 1.05 * level * gains[1]:
        points = black + (white - black) * np.array([2 * level - 1, level, 1])
        table = np.interp(np.arange(2**16), [0, points[0], points[1]], [0, points[0], white]).round().astype(np.uint16)
        for band in np.array_split(counts, 64):
            band[:] = table[band]
