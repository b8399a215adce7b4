"""Where a sensor really saturates, which its header often does not say."""

import numpy as np

from rawsr_jax.sampling import Cell

_SAMPLES = 600  # blocks of the pattern along the shorter side, at least, in which piles are sought
_LEAST_PILE = 40  # samples. Fewer may be hot pixels
# The rest are shares of the stated range.
_LOWEST = 0.55  # at which a sensor may saturate
_PILE = 0.015  # width of a pile: each column of a sensor fills at its own level
_SMOOTH = 0.002  # median step and spread in a pile. Shot noise makes larger steps, and uneven light a larger spread
_VARIED = 0.1  # by which another colour changes across a pile, if the light went on rising


def clipping_levels(counts: np.ndarray, cell: Cell | None, black: np.ndarray, span: np.ndarray) -> np.ndarray:
    """(C,) share of its stated range at which each colour saturates; 1 where the frame shows no such level.

    The evidence is a pile of values without noise at a colour's top. That the pile is not just a plain surface shows in
    another colour, which goes on changing across it, piles up at the same level, or is saturated there itself.
    """
    planes = _samples(counts, cell, black, span)
    piles = [_pile(plane) for plane in planes]
    found = np.ones(len(planes))
    for color, (level, inside) in enumerate(piles):
        others = [other for other in range(len(planes)) if other != color]
        if level < 1 and (
            any(np.ptp(np.quantile(planes[other][inside], [0.05, 0.95])) > _VARIED * level for other in others)
            or any(abs(piles[other][0] - level) < _PILE for other in others)
            or (not others and inside.mean() < 0.5)
        ):
            found[color] = level
    blown = np.any([plane >= level for plane, level in zip(planes, found)], 0)
    for color, (level, inside) in enumerate(piles):
        if level < 1 and inside.mean() < 0.5 and blown[inside].mean() > 0.9:
            found[color] = level
    return found


def _samples(counts: np.ndarray, cell: Cell | None, black: np.ndarray, span: np.ndarray) -> list[np.ndarray]:
    """One site of each colour from blocks all over the frame, in 0..1."""
    rows, columns = np.lcm(np.shape(cell) if cell else (1, 1), black.shape[:2])
    skip = max(min(len(counts) // rows, counts.shape[1] // columns) // _SAMPLES, 1)
    whole, planes = counts[: len(counts) // rows * rows, : counts.shape[1] // columns * columns], []
    for color in range(len(span)):
        y, x, sample = (*np.argwhere(np.array(cell) == color)[0], 0) if cell else (0, 0, color)
        floor = black[y % len(black), x % black.shape[1], sample % black.shape[2]]
        planes.append(
            (whole[y :: rows * skip, x :: columns * skip, sample] - np.float32(floor)) / np.float32(span[color])
        )
    return planes


def _pile(plane: np.ndarray) -> tuple[float, np.ndarray]:
    """The lower edge of a pile at a plane's top, or 1 if there is none; and where its values lie."""
    bright = plane[plane > _LOWEST]
    if len(bright) < _LEAST_PILE:
        return 1.0, plane >= 1
    top = np.partition(bright, -_LEAST_PILE // 2)[-_LEAST_PILE // 2]
    inside = np.abs(plane - top) < _PILE
    steps = np.abs(np.diff(plane))[inside[:, 1:] & inside[:, :-1]]
    below = np.count_nonzero((bright <= top - _PILE) & (bright > top - 2 * _PILE))
    if len(steps) < _LEAST_PILE // 2 or inside.sum() < 3 * below or np.median(steps) > _SMOOTH:
        return 1.0, inside
    middle = np.median(plane[inside])
    spread = np.median(np.abs(plane[inside] - middle))
    return (min(float(middle - 6 * spread), 1.0) if spread < _SMOOTH else 1.0), inside
