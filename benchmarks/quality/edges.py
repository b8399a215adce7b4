"""Set `rawsr upscale` beside RawTherapee at its best, on the same straight edges of real raws, and draw them.

python -m benchmarks.quality.edges FILE|FOLDER... [--keep DIR] [-- OPTIONS FOR rawsr upscale]

Both render neutrally. RawTherapee has AMaZE, automatic fringe correction, capture sharpening and Lanczos. Each figure
is the median over a raw's edges, in linear light:
  0.1, 0.25, 0.5   contrast at that many cycles a raw pixel. A perfect edge has 1 at each
  halo             overshoot and undershoot together, as a share of the edge's height
  ragged           scatter about the edge's mean profile, in the same unit: jaggies, beads and noise
  fringe           how far red or blue lies from green, in result pixels (the upper quartile)
`grid` is the size of what repeats every 8 pixels in flat areas, in 8-bit levels. With --keep, DIR/NAME.png shows both.
"""

import argparse
import shutil
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw
from scipy import ndimage

from benchmarks.quality import camera, score
from rawsr_jax.io.files import RAW_SUFFIXES

FIGURES = ("0.1", "0.25", "0.5", "halo", "ragged", "fringe", "grid")
REACH, LENGTH, HALF = 14, 18, 28  # result pixels across an edge, along it, and to the side of its window
STEPS = np.arange(-REACH, REACH + 0.1, 0.5)


def linear(srgb: np.ndarray) -> np.ndarray:
    return np.where(srgb <= 0.04045, srgb / 12.92, ((srgb + 0.055) / 1.055) ** 2.4)


def aligned(ours: np.ndarray, theirs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The parts that both show. RawTherapee's frame differs by a few pixels, and it does not mirror."""
    size = min(*ours.shape[:2], *theirs.shape[:2], 1024) // 2

    def match(other: np.ndarray) -> np.ndarray:
        a, b = (
            np.fft.fft2(i[len(i) // 2 - size :, i.shape[1] // 2 - size :, 1][: 2 * size, : 2 * size])
            for i in (ours, other)
        )
        return ndimage.gaussian_filter(np.fft.ifft2(a * b.conj() / (np.abs(a * b) + 1e-9)).real, 1, mode="wrap")

    theirs = max((theirs[::y, ::x] for y in (1, -1) for x in (1, -1)), key=lambda turned: match(turned).max())
    shift = (np.array(np.unravel_index(match(theirs).argmax(), (2 * size, 2 * size))) + size) % (2 * size) - size
    shift += np.array(ours.shape[:2]) // 2 - np.array(theirs.shape[:2]) // 2
    ours, theirs = ours[max(shift[0], 0) :, max(shift[1], 0) :], theirs[max(-shift[0], 0) :, max(-shift[1], 0) :]
    height, width = np.minimum(ours.shape[:2], theirs.shape[:2])
    return ours[:height, :width], theirs[:height, :width]


def straight_edges(rgb: np.ndarray, most: int = 300) -> list[tuple[int, int, float]]:
    """(y, x, angle of the normal) of lone, straight, unclipped edges, the strongest first."""
    small = rgb[: len(rgb) // 2 * 2, : rgb.shape[1] // 2 * 2].reshape(len(rgb) // 2, 2, -1, 2, 3).mean((1, 3))
    gy, gx = (ndimage.gaussian_filter(small[..., 1], 1.2, order=order) for order in ((1, 0), (0, 1)))
    xx, yy, xy = (ndimage.uniform_filter(product, 19) for product in (gx * gx, gy * gy, gx * gy))
    slope = np.hypot(gx, gy)
    lone = (
        (np.hypot(xx - yy, 2 * xy) > 0.9 * (xx + yy))
        & (slope**2 > 4.5 * (xx + yy))
        & (ndimage.maximum_filter(small.max(2), 25) < 0.98)
    )
    strength = np.pad((slope * lone)[24:-24, 24:-24], 24)
    ys, xs = np.nonzero((strength == ndimage.maximum_filter(strength, 15)) & (strength > 0.012))
    return [
        (2 * int(y), 2 * int(x), np.arctan2(gy[y, x], gx[y, x]))
        for y, x in sorted(zip(ys, xs), key=lambda p: -strength[p])[:most]
    ]


def edge_figures(rgb: np.ndarray, y: int, x: int, angle: float) -> tuple[float, ...]:
    window = linear(rgb[y - HALF : y + HALF + 1, x - HALF : x + HALF + 1])
    dy, dx = np.mgrid[-HALF : HALF + 1, -HALF : HALF + 1]
    across: np.ndarray = dy * np.sin(angle) + dx * np.cos(angle)
    along = dy * np.cos(angle) - dx * np.sin(angle)
    weight = ndimage.gaussian_gradient_magnitude(window[..., 1], 1.5) ** 4 + 1e-30
    for reach in (6, 4):  # the line through the steepest places
        near = (np.abs(across) < reach) & (np.abs(along) <= LENGTH)
        across = across - np.polyval(np.polyfit(along[near], across[near], 1, w=np.sqrt(weight[near])), along)
    inside = (np.abs(across) <= REACH + 1) & (np.abs(along) <= LENGTH)
    across, values = across[inside], window[inside]
    shares = np.exp(-(((across - STEPS[:, None]) / 0.3) ** 2) / 2) + 1e-12
    profile = shares @ values / shares.sum(1, keepdims=True)
    low, high = profile[:8].mean(0), profile[-8:].mean(0)
    profile, green = (profile - low) / (high - low + 1e-9), (values[:, 1] - low[1]) / (high[1] - low[1] + 1e-9)
    spread, middles = np.diff(profile, axis=0), (STEPS[1:] + STEPS[:-1]) / 2
    spread = spread * np.cos(np.pi / 2 * np.clip(np.abs(middles) / REACH * 2 - 1, 0, 1))[:, None]
    spectrum = np.exp(-2j * np.pi * np.array([[0.05], [0.125], [0.25]]) * middles) @ spread
    centres = np.angle(spectrum[0] / spectrum[0, 1]) / (2 * np.pi * 0.05)
    close = np.abs(across) < 3
    return (
        *np.abs(spectrum[:, 1]),
        max(profile[:, 1].max() - 1, 0) + max(-profile[:, 1].min(), 0),
        np.std(green[close] - np.interp(across[close], STEPS, profile[:, 1])),
        np.abs(centres).max() if (high - low > 0.3 * high).all() else np.nan,
        (high[1] - low[1]) / (high[1] + 1e-9),
    )


def grid(rgb: np.ndarray) -> float:
    """The part of the calmest 64x64 blocks that repeats every 8 pixels, above what their noise would give."""
    blocks = (
        rgb[: len(rgb) // 64 * 64, : rgb.shape[1] // 64 * 64]
        .reshape(len(rgb) // 64, 64, -1, 64, 3)
        .swapaxes(1, 2)
        .reshape(-1, 64, 64, 3)
    )
    level = blocks.mean((1, 2, 3))
    blocks = blocks[(level > 0.15) & (level < 0.9)]
    calm = blocks[np.argsort(blocks[:, ::4, ::4].std((1, 2)).sum(1))[:200]]
    power = np.abs(np.fft.fft2(calm - ndimage.gaussian_filter(calm, (0, 4, 4, 0)), axes=(1, 2)) / 64**2) ** 2
    beside = sum(np.roll(power, step, (1, 2)) for step in ((1, 0), (-1, 0), (0, 1), (0, -1))) / 4
    return 255 * np.sqrt(max((power - beside).mean((0, 3))[::8, ::8].ravel()[1:].sum(), 0))


def sheet(pair: Sequence[np.ndarray], path: Path, side: int = 400) -> None:
    """The four most detailed places, ours above theirs, at 100% and equally bright."""
    side = min(side, *pair[0].shape[:2])
    rows, columns = (n // side for n in pair[0].shape[:2])
    tiles = [
        i[: rows * side, : columns * side]
        .reshape(rows, side, columns, side, 3)
        .swapaxes(1, 2)
        .reshape(-1, side, side, 3)
        for i in pair
    ]
    busy = np.argsort(-np.abs(np.diff(tiles[1][:, ::3, ::3, 1], axis=1)).mean((1, 2)))[:8:2]
    strips = [np.hstack(list(t[busy])) for t in tiles]
    picture = Image.fromarray(camera.to_uint8(np.vstack([s * (0.45 / s.mean()) for s in strips])))
    for row, name in enumerate(("rawsr", "RawTherapee")):
        ImageDraw.Draw(picture).text((4, 4 + row * side), name, stroke_width=2, stroke_fill="black")
    picture.save(path)


def compare(options: Sequence[str], raws: Sequence[Path], folder: Path) -> dict[str, np.ndarray]:
    """{raw's name: (2, FIGURES)}, ours first."""
    folder.mkdir(parents=True, exist_ok=True)
    table = {}
    for raw in raws:
        ours, theirs = folder / f"{raw.stem}_rawsr.tif", folder / f"{raw.stem}_rawtherapee.tif"
        subprocess.run(
            [
                score.RAWSR,
                "upscale",
                raw,
                "-o",
                ours,
                "--reference",
                "none",
                "--distortion",
                "keep",
                "--overwrite",
                "--quiet",
                *options,
            ],
            check=True,
        )
        if not theirs.exists():
            profile = Path(__file__).with_name("sharpened2x.pp3")
            subprocess.run(
                ["rawtherapee-cli", "-q", "-o", theirs, "-p", profile, "-t", "-b16", "-c", raw],
                check=True,
                capture_output=True,
            )
        pair = aligned(score.read(ours), score.read(theirs))
        measured = np.array([[edge_figures(image, *edge) for image in pair] for edge in straight_edges(pair[1])])
        if not (len(measured) and (measured[:, 1, 6] > 0.4).any()):
            print(f"{raw} has no strong straight edge")
            continue
        measured = measured[measured[:, 1, 6] > 0.4]
        table[raw.stem] = np.column_stack(
            [np.median(measured[..., :5], 0), np.nanquantile(measured[..., 5], 0.75, axis=0), list(map(grid, pair))]
        )
        sheet(pair, folder / f"{raw.stem}.png")
    return table


def main() -> None:
    """Print the table."""
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    args = score.parse(parser, RAW_SUFFIXES)
    if not shutil.which("rawtherapee-cli"):
        parser.error("install RawTherapee first")
    with tempfile.TemporaryDirectory() as scratch:
        table = compare(args.options, args.inputs, args.keep or Path(scratch))
    print(f"{'rawsr / RawTherapee':26}", *(f"{name:>11}" for name in FIGURES))
    for name, figures in (table and table | {"mean": np.mean(list(table.values()), 0)}).items():
        print(f"{name:26}", *(f"{a:5.3f}/{b:5.3f}" for a, b in figures.T))


if __name__ == "__main__":
    main()
