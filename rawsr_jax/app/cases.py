"""Test cases as files: made from photographs, written out for another method, and read back as it finished them."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np

from rawsr_jax import ops
from rawsr_jax.errors import InputError, UsageError
from rawsr_jax.io.dng import write_simulated_dng
from rawsr_jax.io.files import IMAGE_SUFFIXES, file_digest, find_files, whole_or_absent
from rawsr_jax.io.images import read_image
from rawsr_jax.io.profiles import SRGB
from rawsr_jax.io.writers import Canvas, write_image
from rawsr_jax.training.triples import Triple, capture_triple, unprocessed

_STEP, _LONGEST = 64, 2048  # a photograph's middle is cut to multiples of the first, so that few sizes need compiling


def simulated_triples(
    files: Sequence[Path], root: Path, conditions: str, report: Callable[[Path, Exception], None]
) -> Iterator[Triple]:
    """A capture of each photograph, seeded by its contents. One that cannot be used is reported."""
    bayer = [name for name, kinds in ops.CONDITIONS.items() if not any(isinstance(k, ops.FullColor) for k in kinds)]
    if conditions not in bayer:
        raise UsageError(f"the conditions must be one of {', '.join(bayer)}, not {conditions!r}")
    for path in files:
        try:
            srgb, seed = read_image(path).rgb(), int(file_digest(path)[:7], 16)
            if min(srgb.shape[:2]) < _STEP:
                raise InputError(f"it is under {_STEP} pixels a side")
        except (InputError, OSError) as error:
            report(path, error)
            continue
        height, width = (min(n, _LONGEST) // _STEP * _STEP for n in srgb.shape[:2])
        middle = srgb[(len(srgb) - height) // 2 :, (srgb.shape[1] - width) // 2 :][:height, :width]
        name = path.relative_to(root).as_posix() if root.is_dir() else path.name
        yield capture_triple(name, seed, *unprocessed(middle, seed), None, conditions)


def saved(triples: Iterable[Triple], folder: Path) -> Iterator[Triple]:
    """The same cases, each also written as `raws/NAME.dng`, `references/NAME.png` and `truth/NAME.png`."""
    for triple in triples:
        name = _file_name(triple)
        with whole_or_absent(folder / "raws" / f"{name}.dng") as partial:
            write_simulated_dng(partial, triple.mosaic, triple.camera.matrix, triple.camera.gains, triple.reference)
        for kind, pixels in (("references", triple.reference), ("truth", triple.target)):
            with whole_or_absent(folder / kind / f"{name}.png") as partial:
                canvas = Canvas((len(pixels), pixels.shape[1], 3), pixels.dtype.name, icc=SRGB.icc)
                write_image(partial, "png", canvas, [pixels])
        yield triple


def finished_pictures(folder: Path) -> Callable[[Triple], np.ndarray]:
    """Reads a case's picture: the one with its saved name, or with that and a suffix such as `_2x`."""
    if not folder.is_dir():
        raise InputError(f"{folder} is not a folder")
    files = find_files(folder, IMAGE_SUFFIXES)

    def read(triple: Triple) -> np.ndarray:
        name = _file_name(triple)
        found = [f for f in files if f.stem == name] or [
            f for f in files if f.stem.startswith((f"{name}_", f"{name}-"))
        ]
        if len(found) != 1:
            raise InputError(f"{folder} must hold one picture for the case {name}, and holds {len(found)}")
        try:
            pixels = read_image(found[0]).rgb()
        except InputError as error:
            raise InputError(f"{found[0]}: {error}") from error
        if pixels.shape != triple.target.shape:
            sizes = (f"{image.shape[1]}x{len(image)}" for image in (pixels, triple.target))
            raise InputError(f"{found[0]} is " + ", and its true image ".join(sizes))
        return pixels

    return read


def _file_name(triple: Triple) -> str:
    """With its folders and its extension, so that no two cases share one."""
    return triple.name.replace("~", "~~").replace("/", "~-").replace("\\", "~=")
