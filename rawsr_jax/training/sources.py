"""Sources of clean scenes. Each example is a function of its random generator alone."""

import functools
import hashlib
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np

from rawsr_jax import ops
from rawsr_jax.errors import InputError
from rawsr_jax.io.files import IMAGE_SUFFIXES, file_digest, find_files
from rawsr_jax.io.images import read_image, to_integer
from rawsr_jax.training.scenes import procedural_scene

CACHE_BYTES = 2**32
_HELD_OUT_SHARE = 32  # one scene in so many


class Scene(NamedTuple):
    """(H, W, 3) pixels: uint8 sRGB, or uint16 sensor values with their `camera`.

    A retouched scene has a uint16 sRGB `target`, and the `look` that leads from its neutral rendering to that.
    """

    pixels: np.ndarray
    camera: ops.Camera | None = None
    target: np.ndarray | None = None
    look: Any = None


@dataclass(frozen=True)
class Source:
    """`count` scenes that `read` gives by number. `digest` changes whenever they do.

    With `holds_out`, the last few are kept from training, for validation.
    """

    description: str
    digest: str
    count: int
    read: Callable[[int], Scene]
    conditions: str = "real"
    holds_out: bool = True

    def example(self, rng: np.random.Generator, size: int, *, held_out: bool = False, tries: int = 1) -> Scene:
        """A crop, flipped and turned at random: the most detailed of `tries`. Training never sees `held_out` scenes."""
        crops = []
        for _ in range(tries):
            held = self.holds_out * (self.count // _HELD_OUT_SHARE or min(self.count - 1, 1))
            first, last = (self.count - held, self.count) if held_out and held else (0, self.count - held)
            scene = self.read(int(rng.integers(first, last)))
            top, left = (int(rng.integers(side - size + 1)) for side in scene.pixels.shape[:2])
            crops.append((scene, top, left))
        scene, top, left = max(crops, key=lambda c: _detail(c[0].pixels[c[1] : c[1] + size, c[2] : c[2] + size]))
        down, across, transpose = rng.choice([1, -1], 3)

        def turn(image: np.ndarray) -> np.ndarray:
            if image.ndim > 3:
                return image[::down, ::across].swapaxes(0, int(transpose < 0))
            # NumPy copies mirrored pixels a byte at a time, which would keep an accelerator waiting.
            image = (cv2.flip(image, 1) if across < 0 else image)[::down]
            return cv2.transpose(image) if transpose < 0 else image

        window = np.s_[top : top + size, left : left + size]
        if scene.target is None:
            return Scene(turn(scene.pixels[window]), scene.camera)
        look = scene.look.cropped(top, left, size, size, scene.pixels.shape[:2])
        return Scene(
            turn(scene.pixels[window]), scene.camera, turn(scene.target[window]), look._replace(grid=turn(look.grid))
        )


def procedural_source(size: int, count: int = 256) -> Source:
    """Built-in scenes, drawn when first used."""

    @functools.cache
    def read(index: int) -> Scene:
        return Scene(procedural_scene(np.random.default_rng(index), size + 64))

    return Source("built-in procedural scenes", f"procedural-{count}", count, read)


def photo_source(folder: Path, size: int, report: Callable[[str], None]) -> Source:
    """The photographs in a folder. Those that are damaged or under `size` pixels a side are reported and left out."""
    if not folder.is_dir():
        raise InputError(f"{folder} is not a folder")
    kept: dict[Path, np.ndarray] = {}

    def check(path: Path) -> np.ndarray | str:
        try:
            pixels = read_photo(path)
        except (InputError, OSError) as error:
            return str(error)
        return pixels if min(pixels.shape[:2]) >= size else f"it is under {size} pixels a side"

    paths, held, found = [], 0, find_files(folder, IMAGE_SUFFIXES)
    with ThreadPoolExecutor() as pool:
        for start in range(0, len(found), 16):
            for path, result in zip(found[start:], pool.map(check, found[start : start + 16])):
                if isinstance(result, str):
                    report(f"Skipped {path}: {result}")
                    continue
                paths.append(path)
                held += result.nbytes
                if held <= CACHE_BYTES:
                    kept[path] = result
    if not paths:
        raise InputError(f"{folder} has no usable JPEG, PNG, TIFF or WebP photograph; for raws, build a data set")

    def read(index: int) -> Scene:
        return Scene(kept[paths[index]] if paths[index] in kept else read_photo(paths[index]))

    return Source(f"{len(paths)} photographs", _digest(paths), len(paths), read)


def read_photo(path: Path) -> np.ndarray:
    """(H, W, 3) uint8 sRGB."""
    picture = read_image(path)
    plain = picture.mode == "rgb" and picture.pixels.dtype == np.uint8 and not picture.icc
    return picture.pixels[..., :3] if plain else to_integer(picture.rgb())


def _digest(paths: Sequence[Path]) -> str:
    return hashlib.sha256("".join(map(file_digest, paths)).encode()).hexdigest()


def _detail(pixels: np.ndarray) -> float:
    return float(np.mean(np.diff(pixels[::8, :, 1].astype(np.float32)) ** 2))
