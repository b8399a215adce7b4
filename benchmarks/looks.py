"""Figure 8 of the raw super-resolution paper: one raw under references that were retouched in different ways.

python -m benchmarks.looks [--model NAME] [--output looks.png]

The paper's references are by FiveK's five retouchers. These three styles are formulas, and none is drawn in training.
"""

import argparse
import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np
from PIL import Image

import rawsr_jax
from rawsr_jax.app import compare, demo
from rawsr_jax.io.images import read_image, to_float, to_integer


def _grey(srgb: np.ndarray) -> np.ndarray:
    return srgb @ np.array([[0.3], [0.6], [0.1]], "f4")


def _burnt_corners(srgb: np.ndarray) -> np.ndarray:
    y, x = np.meshgrid(*(np.linspace(-1, 1, n, dtype="f4") for n in srgb.shape[:2]), indexing="ij")
    return srgb * (1.05 - 0.2 * (y * y + x * x))[..., None]


def _cool(srgb: np.ndarray) -> np.ndarray:
    faded = 0.6 * srgb + 0.4 * _grey(srgb)
    return faded ** np.array([1.15, 1.05, 0.95], "f4")


def _vivid(srgb: np.ndarray) -> np.ndarray:
    wave = np.sin(2 * np.pi * srgb)
    steep = srgb - 0.1 * wave
    return _burnt_corners(1.35 * steep - 0.35 * _grey(srgb))


STYLES: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "warm": lambda srgb: srgb ** np.array([0.7, 0.8, 0.95], "f4"),
    "cool": _cool,
    "vivid": _vivid,
}


def main() -> None:
    """Draw each reference over its result, with scores against the true scene in that style."""
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--model", default="dual")
    parser.add_argument("--output", type=Path, default=Path("looks.png"))
    args = parser.parse_args()
    scene, columns = read_image(demo.SCENE).rgb(), []
    with tempfile.TemporaryDirectory() as folder:
        raw, edit = Path(folder, "scene.dng"), Path(folder, "edit.png")
        preview = demo.write_capture(raw, scene)
        for name, style in STYLES.items():
            reference = Image.fromarray(to_integer(style(preview).clip(0, 1)))
            reference.save(edit)
            pictures = {
                f"Reference, {name}": np.asarray(reference.resize(scene.shape[1::-1], Image.Resampling.BICUBIC)),
                args.model[-20:]: to_integer(to_float(rawsr_jax.upscale(raw, model=args.model, reference=edit))),
            }
            truth = style(scene).clip(0, 1)
            columns.append([(f"{k}: {compare.score_label(to_float(v), truth)}", v) for k, v in pictures.items()])
            print(*(label for label, _ in columns[-1]), sep="; ")
    compare.write_sheet(args.output, list(zip(*columns)))


if __name__ == "__main__":
    main()
