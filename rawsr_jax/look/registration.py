"""Aligning a reference with the raw's own picture: turned, cropped, letterboxed, shifted or lens-corrected."""

from collections.abc import Iterator
from typing import NamedTuple

import cv2
import numpy as np

from rawsr_jax.errors import InputError

_LEVELS = (48, 96, 192, 384)  # pixels along the longer side
_JUDGED_AT = 96
_SURE, _ENOUGH = 0.8, 0.55  # correlation of local contrast
_BLACK = 0.05
_SPREAD = 25  # pixels over which `_contrast` spreads an edge
_ZOOMS = (0.1, 20)  # the picture's side over the reference's. Chance matches of features can give any
_BLOCKS = 8  # along each side
_STIFFNESS = np.array([1, 10, 30, 1, 30, 10, 30, 300]) * 1e-2  # holds the warp where the picture gives no hint


class Alignment(NamedTuple):
    """`warp` (8,) maps the picture into `reference`: affine rows for x and y, then two radial terms.

    Both images are measured from their centres, in half-diagonals of the picture and in pixels of the reference.
    """

    reference: np.ndarray
    warp: np.ndarray
    score: float = 0  # correlation of local contrast
    doubt: np.ndarray = np.eye(2)  # covariance of the radial terms
    reach: float = 0  # half-diagonals from the centre, out to which the two were compared

    def scale(self, shape: tuple[int, ...]) -> float:
        """Pixels of the reference to one of a picture of that shape."""
        return float(np.sqrt(abs(np.linalg.det(_linear_part(self.warp)))) * 2 / np.hypot(shape[0], shape[1]))

    def resample(
        self, image: np.ndarray, shape: tuple[int, ...], method: int = cv2.INTER_CUBIC
    ) -> tuple[np.ndarray, np.ndarray]:
        """`image`, which covers the reference at any size, on a picture's grid; and where it has data there."""
        return _sample(image, self.reference.shape, self.warp, _places(shape), method)


def align(picture: np.ndarray, reference: np.ndarray) -> Alignment:
    """Find `reference` in `picture`, both (H, W, 3) encoded RGB. An `InputError` says why it is not there."""
    if np.quantile(reference[::2, ::2], 0.999) < _BLACK:
        raise InputError("it is black")
    reference, grey = _without_bars(reference), _grey(picture)
    if min(reference.shape[:2]) < 8:
        raise InputError("it is too small")
    best, best_score = None, _ENOUGH
    for guess in _guesses(grey, reference):
        guess = _refine(grey, guess, _LEVELS[: _LEVELS.index(_JUDGED_AT) + 1])
        if guess.score > best_score:
            best, best_score = guess, guess.score
        if guess.score > _SURE:
            break
    if best is None:
        raise InputError("it shows another scene")
    return _refine(grey, best, _LEVELS[_LEVELS.index(_JUDGED_AT) + 1 :])


def realign(picture: np.ndarray, alignment: Alignment, usable: np.ndarray) -> Alignment:
    """The same, by the (H, W) `usable` part of the picture alone."""
    return _refine(_grey(picture), alignment, _LEVELS[-2:], usable)


def _guesses(grey: np.ndarray, reference: np.ndarray) -> Iterator[Alignment]:
    """The likeliest first: centred, with the width or the height in common; then by matching features."""
    turns = [np.rot90(view, k) for view in (reference, reference[:, ::-1]) for k in range(4)]
    for number, turned in enumerate(turns):
        for scale in sorted({round(turned.shape[axis] / grey.shape[axis], 2) for axis in (0, 1)}, reverse=True):
            unit = scale * np.hypot(*grey.shape) / 2
            yield Alignment(turned, np.array([0, unit, 0, 0, 0, unit, 0, 0]))
        if number % 4 == 0:
            yield from _by_features(grey, turned)


def _by_features(grey: np.ndarray, reference: np.ndarray) -> Iterator[Alignment]:
    other = _resized(_grey(reference), max(grey.shape) / max(reference.shape))
    sift = cv2.SIFT.create(1500)
    (ours, our_marks), (theirs, their_marks) = (
        sift.detectAndCompute(cv2.equalizeHist(cv2.convertScaleAbs(g, alpha=255 / max(g.max(), 1e-6))), None)
        for g in (grey, other)
    )
    if min(len(ours), len(theirs)) < 8:
        return
    pairs = [a for a, b in cv2.BFMatcher().knnMatch(our_marks, their_marks, 2) if a.distance < 0.8 * b.distance]
    if len(pairs) < 6:
        return
    source = np.array([ours[m.queryIdx].pt for m in pairs]) + 0.5 - np.array(grey.shape[::-1]) / 2
    target = (np.array([theirs[m.trainIdx].pt for m in pairs]) + 0.5) / other.shape[::-1] - 0.5
    affine, inliers = cv2.estimateAffinePartial2D(source, target * other.shape[::-1])
    if affine is not None and inliers.sum() >= 6:
        unit = np.hypot(*grey.shape) / 2
        rows = affine[:, [2, 0, 1]] * [1, unit, unit] * len(reference) / len(other)
        yield Alignment(reference, np.append(rows, [0, 0]))


def _refine(grey: np.ndarray, guess: Alignment, levels: tuple[int, ...], usable: np.ndarray | None = None) -> Alignment:
    """Gauss-Newton from coarse to fine."""
    other, warp = _grey(guess.reference), guess.warp.astype(float)
    for level in levels:
        if not _ZOOMS[0] < guess.scale(grey.shape) * max(grey.shape) / max(other.shape) < _ZOOMS[1]:
            return guess._replace(score=0)
        zoom = min(level / max(grey.shape), guess.scale(grey.shape), 1)
        ours, theirs = _contrast(_resized(grey, zoom)), _contrast(_resized(other, zoom / guess.scale(grey.shape)))
        stack = np.dstack([theirs, *np.gradient(theirs)[::-1]])
        x, y = places = _places(ours.shape, grey.shape)
        pixel, square = other.shape[1] / theirs.shape[1], x * x + y * y
        clear = usable is None or cv2.blur(_resized(usable.astype(np.float32), zoom), (_SPREAD,) * 2) > 0.999
        for _ in range(12):
            sampled, inside = _sample(stack, other.shape, warp, places)
            inside &= clear
            if inside.mean() < 0.03:
                return guess._replace(score=0)
            value, dx, dy = (sampled[..., c] * inside for c in range(3))
            (ax, ay), (bx, by) = _linear_part(warp).tolist()
            outward = (dx * (ax * x + ay * y) + dy * (bx * x + by * y)) * square
            unit = float(np.hypot(ax, bx))
            slopes = np.stack([dx, dx * x, dx * y, dy, dy * x, dy * y, outward / unit, outward * square / unit])
            slopes, error = slopes.reshape(8, -1), (ours * inside - value).ravel()
            weighted = slopes / (1 + error**2)
            inverse = np.linalg.inv(weighted @ slopes.T + np.diag(_STIFFNESS * 10))
            change = inverse @ (weighted @ error)
            warp += change * pixel / [1, 1, 1, 1, 1, 1, unit, unit]
            if np.abs(change).max() < 0.03:
                break
    a, b, calm = ours[inside], value[inside], 0.01  # two featureless pictures agree
    score = float((np.mean(a * b) + calm) / np.sqrt((np.mean(a * a) + calm) * (np.mean(b * b) + calm)))
    doubt = _covariance(inverse, (weighted * error).reshape(8, *ours.shape), float(np.mean((a - b) ** 2)))
    return Alignment(
        guess.reference, warp, score, doubt[6:, 6:] * (pixel / unit) ** 2, float(square[inside].max()) ** 0.5
    )


def _covariance(inverse: np.ndarray, pulls: np.ndarray, variance: float) -> np.ndarray:
    """The cluster-robust estimate, from each pixel's (8, H, W) pull on the warp: errors agree within a block."""
    for axis in (1, 2):
        pulls = np.add.reduceat(pulls, np.arange(0, pulls.shape[axis], -(-pulls.shape[axis] // _BLOCKS)), axis)
    moves = inverse @ pulls.reshape(8, -1)
    return moves @ moves.T + variance * inverse


def _places(shape: tuple[int, ...], extent: tuple[int, ...] | None = None) -> np.ndarray:
    """(2, H, W) x and y of a grid over a picture of `extent`, in half-diagonals from its centre."""
    height, width = (extent or shape)[:2]
    x, y = (((np.arange(n) + 0.5) / n - 0.5) * side for n, side in ((shape[1], width), (shape[0], height)))
    return np.array(np.meshgrid(x, y), np.float32) * np.float32(2 / np.hypot(height, width))


def _sample(
    image: np.ndarray, extent: tuple[int, ...], warp: np.ndarray, places: np.ndarray, method: int = cv2.INTER_LINEAR
) -> tuple[np.ndarray, np.ndarray]:
    warp, square = warp.astype(np.float32), (places**2).sum(0)
    x, y = places * (1 + square * (warp[6] + warp[7] * square))
    u, v = (warp[0] + warp[1] * x + warp[2] * y) / extent[1], (warp[3] + warp[4] * x + warp[5] * y) / extent[0]
    columns, rows = (u + 0.5) * image.shape[1] - 0.5, (v + 0.5) * image.shape[0] - 0.5
    sampled = cv2.remap(np.ascontiguousarray(image), columns, rows, method, borderMode=cv2.BORDER_REPLICATE)
    return sampled, (np.abs(u) < 0.5) & (np.abs(v) < 0.5)


def _linear_part(warp: np.ndarray) -> np.ndarray:
    return warp[:6].reshape(2, 3)[:, 1:]


def _contrast(grey: np.ndarray) -> np.ndarray:
    """Detail over its local strength, which a tone curve or a retouching leaves nearly alone."""
    detail = cv2.GaussianBlur(grey, (0, 0), 0.8) - cv2.GaussianBlur(grey, (0, 0), 3)
    return detail / np.sqrt(cv2.GaussianBlur(detail**2, (0, 0), 4) + 0.02**2)


def _grey(rgb: np.ndarray) -> np.ndarray:
    grey = cv2.cvtColor(np.ascontiguousarray(rgb, np.float32), cv2.COLOR_RGB2GRAY)
    return grey / max(float(grey.mean()), 0.02)


def _resized(image: np.ndarray, zoom: float) -> np.ndarray:
    size = [max(round(n * zoom), 4) for n in image.shape[1::-1]]
    return cv2.resize(image, size, interpolation=cv2.INTER_AREA if zoom < 1 else cv2.INTER_LINEAR)


def _without_bars(image: np.ndarray) -> np.ndarray:
    """Cut black bars of about equal width off opposite sides, and the line of ringing beside them."""
    for _ in range(2):
        lit = np.flatnonzero(image[:, :: max(image.shape[1] // 64, 1)].mean((1, 2)) > _BLACK / 2)
        bars = (int(lit[0]), len(image) - 1 - int(lit[-1])) if len(lit) else (0, 0)
        bar = max(bars) + 1 if min(bars) and abs(bars[0] - bars[1]) <= 2 and max(bars) < len(image) / 3 else 0
        image = image[bar : len(image) - bar].swapaxes(0, 1)
    return image
