"""Generated subjects that collections of photographs lack: print, facades, lights, shallow focus and plain skies.

Each is composed in linear light and reduced by area, so its edges have no halo for a network to learn.
"""

import functools
import string
from collections.abc import Callable

import cv2
import numpy as np
from PIL import Image, ImageDraw, ImageFont

from rawsr_jax import ops

Photo = Callable[[], np.ndarray]
"""Gives a random (size, size, 3) uint8 sRGB crop, to serve as a texture or a backdrop."""

_FINE = 3  # samples across a pixel, while shapes are drawn
_LETTERS = (string.ascii_lowercase + "eeaaiootnsr      ", string.ascii_uppercase + string.digits + "    .-/")


def generated_subject(rng: np.random.Generator, size: int, photo: Photo) -> np.ndarray:
    """(size, size, 3) uint8 sRGB."""
    draw = (_print, _facade, _lights, _shallow_focus, _sky)[rng.choice(5, p=[0.3, 0.3, 0.1, 0.2, 0.1])]
    linear_rgb = draw(rng, size, lambda: ops.srgb_to_linear(photo() / np.float32(255)))
    return (
        np.rint(255 * ops.encode(linear_rgb, None) + rng.uniform(-0.5, 0.5, (size, size, 1))).clip(0, 255).astype("u1")
    )


def _print(rng: np.random.Generator, size: int, photo: Photo) -> np.ndarray:
    """Pages, signs and packets."""
    paper, ink = _paint(rng, 0.3, 0.9), _paint(rng, 0.01, 0.12)
    paper, ink = (ink, paper) if rng.random() < 0.3 else (paper, ink)
    page = _over(paper * _wear(rng, size, photo), ink, _tilted(rng, _lettering(rng, size), size))
    return _over(page, photo(), _silhouette(rng, size)) if rng.random() < 0.5 else page


def _facade(rng: np.random.Generator, size: int, photo: Photo) -> np.ndarray:
    """Bricks or boards, then windows, then railings, each a lattice seen from one place."""
    view, wall = int(rng.integers(2**32)), _paint(rng, 0.08, 0.8) * _wear(rng, size, photo)
    for pitch, share in ((rng.uniform(3, 14), 0.8), (rng.uniform(18, 70), 0.8), (rng.uniform(4, 24), 0.4)):
        if rng.random() < share:
            color = _paint(rng, 0.01, 0.9) * _wear(rng, size, photo)
            cover = _tilted(np.random.default_rng(view), _lattice(rng, size, pitch), size)
            wall = _over(wall, color, cover * (_silhouette(rng, size) if rng.random() < 0.4 else 1))
    return _over(wall, photo(), _silhouette(rng, size)) if rng.random() < 0.5 else wall


def _lights(rng: np.random.Generator, size: int, photo: Photo) -> np.ndarray:
    """Stars, lamps and lit signs in the dark."""
    lamps = np.zeros((_FINE * size, _FINE * size, 3), np.uint8)
    for _ in range(rng.integers(5, 120)):
        radius = int(min(1.5 / rng.uniform(1e-3, 1) ** 0.6, 40))
        cv2.circle(lamps, rng.integers(len(lamps), size=2).tolist(), radius, (255 * _paint(rng, 0.2, 1)).tolist(), -1)
    night = photo() * rng.uniform(0, 0.04) + rng.uniform(0, 0.004) + _reduced(lamps, size)
    return _over(night, _paint(rng, 0.4, 1), _tilted(rng, _lettering(rng, size), size) * _silhouette(rng, size))


def _shallow_focus(rng: np.random.Generator, size: int, photo: Photo) -> np.ndarray:
    """A sharp subject before a soft background."""
    radius = rng.uniform(2.5, 12)
    disk = np.clip(radius + 0.5 - np.hypot(*np.mgrid[-13:14, -13:14]), 0, 1)
    return _over(cv2.filter2D(photo(), -1, disk / disk.sum()), photo(), _silhouette(rng, size))


def _sky(rng: np.random.Generator, size: int, photo: Photo) -> np.ndarray:
    """A plain field, where any grid or blotch shows, at times with wires across it."""
    sky = _paint(rng, 0.004, 0.8) * np.exp(_smooth_field(rng, size, 2) * rng.uniform(0, 0.2))
    wires = np.zeros((_FINE * size, _FINE * size), np.uint8)
    for _ in range(rng.integers(8) * (rng.random() < 0.4)):
        ends = rng.integers(-len(wires) // 2, 3 * len(wires) // 2, (2, 2)).tolist()
        cv2.line(wires, ends[0], ends[1], 255, int(rng.integers(1, 10)), cv2.LINE_AA)
    return _over(sky, _paint(rng, 0.005, 0.1), _reduced(wires, size))


def _lettering(rng: np.random.Generator, size: int) -> np.ndarray:
    """Lines of type, as uint8 cover at `_FINE` times the size."""
    page = Image.new("L", (_FINE * size, _FINE * size))
    pen, top, usual = ImageDraw.Draw(page), 0, np.exp(rng.uniform(np.log(8), np.log(44)))
    while top < page.height:
        height = int(_FINE * usual * rng.choice([1, 1, 1, 0.8, 1.7]))
        words = "".join(rng.choice(list(_LETTERS[rng.random() < 0.35]), 2 * page.width // height + 1))
        pen.text((0, top), words, 255, _font(height), stroke_width=int(height * rng.choice([0, 0, 0.02, 0.05])))
        top += int(height * rng.uniform(1.05, 1.6))
        if rng.random() < 0.1:
            pen.line((0, top, page.width, top), 255, int(rng.integers(2, 8)))
    return np.asarray(page)


@functools.cache
def _font(height: int) -> ImageFont.FreeTypeFont | ImageFont.ImageFont:
    return ImageFont.load_default(height)


def _lattice(rng: np.random.Generator, size: int, pitch: float) -> np.ndarray:
    """Bars, a mesh, a bond of bricks or rows of panes, as uint8 cover at `_FINE` times the size."""
    places = np.arange(_FINE * size, dtype=np.float32) / (_FINE * pitch)
    down = places[:, None] + rng.random()
    across = places * rng.uniform(0.3, 1.5) + 0.5 * (np.floor(down) % 2) * (rng.random() < 0.3)
    rows, columns = (place % 1 < rng.uniform(0.08, 0.5) for place in (down, across))
    cover = (rows, columns, rows | columns, ~(rows | columns))[rng.integers(4)]
    return np.broadcast_to(cover, across.shape) * np.uint8(255)


def _tilted(rng: np.random.Generator, cover: np.ndarray, size: int) -> np.ndarray:
    """Fine cover in perspective, mostly near upright, as (size, size, 1) in 0..1."""
    side = len(cover)
    turn = cv2.getRotationMatrix2D((side / 2, side / 2), rng.normal(0, rng.choice([2, 8, 40])), rng.uniform(1, 1.3))
    view = np.vstack([turn, [*rng.normal(0, 0.12, 2) / side, 1]])
    view[0, :2] += rng.normal(0, 0.08, 2)
    return _reduced(cv2.warpPerspective(cover, view, (side, side), borderMode=cv2.BORDER_WRAP), size)


def _silhouette(rng: np.random.Generator, size: int) -> np.ndarray:
    """(size, size, 1) cover with a winding, crisp outline."""
    field = _smooth_field(rng, size, 3) + rng.uniform(0, 0.15) * _smooth_field(rng, size, size // 10)
    slope = np.hypot(*np.gradient(field[..., 0]))[..., None] + 1e-6
    return np.clip((field - np.quantile(field[::8, ::8], rng.uniform(0.3, 0.85))) / slope + 0.5, 0, 1).astype("f4")


def _wear(rng: np.random.Generator, size: int, photo: Photo) -> np.ndarray:
    """(size, size, 1) uneven light and the grain of a surface, about 1."""
    grain = photo()[..., 1:2] + 0.02
    return (grain / grain.mean()) ** rng.uniform(0, 0.3) * np.exp(0.15 * _smooth_field(rng, size, 3))


def _paint(rng: np.random.Generator, darkest: float, lightest: float) -> np.ndarray:
    """A colour, more often muted than vivid."""
    tint = np.exp(rng.normal(0, rng.choice([0.05, 0.3, 0.9]), 3))
    return (tint / tint.max() * rng.uniform(darkest**0.5, lightest**0.5) ** 2).astype("f4")


def _smooth_field(rng: np.random.Generator, size: int, cells: int) -> np.ndarray:
    return cv2.resize(rng.normal(size=(cells, cells)).astype("f4"), (size, size), interpolation=cv2.INTER_CUBIC)[
        ..., None
    ]


def _reduced(fine: np.ndarray, size: int) -> np.ndarray:
    return np.atleast_3d(cv2.resize(fine, (size, size), interpolation=cv2.INTER_AREA)) / np.float32(255)


def _over(below: np.ndarray, above: np.ndarray, cover: np.ndarray) -> np.ndarray:
    return below + cover * (above - below)
