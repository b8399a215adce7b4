"""The table and the denoising experiment of "Statistical Interpolation of Sampled Images", with a picture.

python -m benchmarks.interpolation [IMAGE...] [--color] [--block 16] [--sigma 10] [--picture FILE]

Each image is area-sampled by 2, rounded to 8 bits and enlarged again. The default images are scikit-image's.
"""

import argparse
from collections.abc import Callable
from pathlib import Path

import jax
import numpy as np
from PIL import Image

from rawsr_jax import InputError, interpolate, ops
from rawsr_jax.app.compare import write_sheet
from rawsr_jax.io.images import read_image, to_integer

Method = Callable[[np.ndarray], np.ndarray]


def methods(block: int, sigma: float) -> dict[str, Method]:
    """The paper's four columns, told the noise as in its experiment; then ours, which is told nothing."""

    def resize(kind: Image.Resampling) -> Method:
        return lambda image: np.asarray(Image.fromarray(image).resize((2 * image.shape[1], 2 * len(image)), kind))

    def blocks(prior: ops.Prior) -> Method:
        def plane(samples: jax.Array) -> jax.Array:
            return ops.interpolate_blocks(samples, prior, ops.plain_sampling(2), sigma**2 / samples.var(), block=block)

        solve = jax.jit(jax.vmap(plane, -1, -1))

        def enlarge(image: np.ndarray) -> np.ndarray:
            with jax.enable_x64():
                return to_integer(np.asarray(solve(np.atleast_3d(image).astype(float))).squeeze() / 255)

        return enlarge

    return {
        "Bilinear": resize(Image.Resampling.BILINEAR),
        "Cubic": resize(Image.Resampling.BICUBIC),
        "Gaussian": blocks(ops.gaussian_prior()),
        "Markov": blocks(ops.markov_prior()),
        "Lanczos": resize(Image.Resampling.LANCZOS),
        "Markov, no blocks": lambda image: interpolate(image, prior="markov", noise=sigma).image,
        "auto": lambda image: interpolate(image).image,
    }


def experiment(images: dict[str, np.ndarray], block: int, sigma: float) -> list[tuple[str, np.ndarray]]:
    """Print normalised MSE in units of 1e-3, and return the first image's crops."""
    columns, errors = methods(block, sigma), []
    panels: list[tuple[str, np.ndarray]] = []
    print(f"\nNoise of {sigma:g} grey levels\n\n| Image | {' | '.join(columns)} |\n|---|{'---|' * len(columns)}")
    for name, truth in images.items():
        small = truth.reshape(len(truth) // 2, 2, -1, 2, *truth.shape[2:]).mean((1, 3))
        small = to_integer((small + np.random.default_rng(0).normal(0, sigma, small.shape)) / 255)
        results = {label: method(small) for label, method in columns.items()}
        errors.append(
            [1e3 * float(ops.normalized_mse(*jax.device_put((r / 255, truth / 255)))) for r in results.values()]
        )
        print(f"| {_as_text(name)} | {' | '.join(f'{error:.3f}' for error in errors[-1])} |")
        if not panels:
            top, left = (max(n // 3 - 80, 0) for n in truth.shape[:2])
            for label, image in {**results, "Truth": truth}.items():
                crop = Image.fromarray(image[top : top + 160, left : left + 160]).convert("RGB")
                panels.append((label, np.asarray(crop)))
    ratios = np.mean(np.divide(errors, np.maximum(errors, 1e-12)[:, 1:2]), 0)
    print(f"| Mean ratio to cubic | {' | '.join(f'{ratio:.3f}' for ratio in ratios)} |")
    return panels


def _as_text(name: str) -> str:
    return "".join(
        c if c.isalnum() or c in " .-" else f"\\{c}" if c.isprintable() and c.isascii() else " " for c in name
    )


def _load(paths: list[Path], color: bool) -> dict[str, np.ndarray]:
    images = {}
    for path in paths:
        try:
            images[path.name] = to_integer(read_image(path).rgb())
        except (InputError, OSError) as error:
            raise SystemExit(f"error: {path}: {error}") from None
    if not paths:
        import skimage.data

        images = {name: getattr(skimage.data, name)() for name in ("astronaut", "camera", "coffee", "brick")}
    converted = {name: np.asarray(Image.fromarray(i).convert("RGB" if color else "L")) for name, i in images.items()}
    return {name: image[: len(image) // 2 * 2, : image.shape[1] // 2 * 2] for name, image in converted.items()}


def main() -> None:
    """Print both tables as Markdown."""
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("images", nargs="*", type=Path)
    parser.add_argument("--color", action="store_true", help="the paper is in grey")
    parser.add_argument("--block", type=int, default=16, help="input pixels a side")
    parser.add_argument("--sigma", type=float, default=10)
    parser.add_argument("--picture", type=Path, default=Path("interpolation.png"))
    args = parser.parse_args()
    images = _load(args.images, args.color)
    write_sheet(args.picture, [experiment(images, args.block, sigma) for sigma in (0, args.sigma)])


if __name__ == "__main__":
    main()
