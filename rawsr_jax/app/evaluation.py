"""`rawsr evaluate`: scores on a built test split, or a sheet to judge by eye on real raws."""

import json
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from rawsr_jax import ops
from rawsr_jax.app import compare
from rawsr_jax.app.options import Options
from rawsr_jax.app.photograph import Photograph
from rawsr_jax.errors import InputError
from rawsr_jax.frame import Box, Frame
from rawsr_jax.io.files import RAW_SUFFIXES, find_files, whole_or_absent
from rawsr_jax.io.images import to_float, to_integer
from rawsr_jax.measure.measurements import measure_frame
from rawsr_jax.measure.overview import overview
from rawsr_jax.models import Weights
from rawsr_jax.models.bayes import Bayes
from rawsr_jax.models.choice import Model, open_model, weights_for
from rawsr_jax.models.paper.baselines import bicubic
from rawsr_jax.pipeline.enlarger import Enlarger, Finish
from rawsr_jax.sampling import BAYER, RGGB

if TYPE_CHECKING:
    from rawsr_jax.training.dataset import Triple

Models = Mapping[str, Model]
_SHEET_ROWS, _SHEET_SIDE = 24, 256


def run_evaluation(dataset: str, names: Sequence[str], data_dir: str, folder: Path, say: Callable[[str], None]) -> bool:
    """Print the table, and write `scores.json` and `sheet.png` into `folder`. False if a raw could not be read."""
    models, path = {name: open_model(name) for name in names}, Path(dataset)
    raws = find_files(path, RAW_SUFFIXES) if path.is_dir() else [path] if path.suffix.lower() in RAW_SUFFIXES else []
    if raws:
        rows = _real_rows(raws, models, say)
    else:
        from rawsr_jax.training.dataset import find_build, read_triples  # TFDS is slow to import

        build = find_build(dataset, data_dir)
        results, rows = evaluate(read_triples(build), models)
        width = max(map(len, results))
        print(f"{'model':{width}}   PSNR    SSIM")
        for name, result in results.items():
            print(f"{name:{width}}  {result['psnr']:5.2f}  {result['ssim']:.4f}")
        print(f"{len(results['bicubic']['images'])} images. {ops.CONVENTION}.")
        report = {"dataset": build.resolve().parent.name, "convention": ops.CONVENTION, "models": results}
        with whole_or_absent(folder / "scores.json") as partial:
            partial.write_text(json.dumps(report, indent=1))
        say(f"Wrote {folder / 'scores.json'}")
    if rows:
        compare.write_sheet(folder / "sheet.png", rows)
        say(f"Wrote {folder / 'sheet.png'}")
    return len(rows) >= len(raws)


def evaluate(triples: Iterable["Triple"], models: Models) -> tuple[dict[str, Any], list[list[compare.Panel]]]:
    """Each model's and bicubic's scores, in the mean and by image; and rows of crops for a sheet."""
    scored: dict[str, list[dict[str, Any]]] = {name: [] for name in ("bicubic", *models)}
    rows: list[list[compare.Panel]] = []
    weights = {name: weights_for(model, BAYER) for name, model in models.items()}
    if others := [name for name in models if weights[name] is None and name != "bayes"]:
        raise InputError(f"a data set holds Bayer mosaics, and {others[0]} is for another sensor")
    for triple in triples:
        truth, row = to_float(triple.target), []
        top, left = (max(n - _SHEET_SIDE, 0) // 2 for n in truth.shape[:2])
        middle = np.s_[top : top + _SHEET_SIDE, left : left + _SHEET_SIDE]
        for name, images in scored.items():
            image = restore(triple, weights[name]) if name in models else bicubic(to_float(triple.reference)[None])[0]
            image = np.clip(np.asarray(image), 0, 1)
            psnr, ssim = map(float, compare.scores(image, truth))
            images.append({"name": triple.name, "psnr": psnr, "ssim": ssim})
            row.append((f"{_short(name)}: {psnr:.2f} dB", to_integer(image[middle])))
        if len(rows) < _SHEET_ROWS:
            rows.append([*row, (f"Truth: {triple.name[-24:]}", to_integer(truth[middle]))])
    means = {
        name: {key: float(np.mean([i[key] for i in images])) for key in ("psnr", "ssim")}
        for name, images in scored.items()
    }
    return {name: {**means[name], "images": images} for name, images in scored.items()}, rows


def restore(triple: "Triple", weights: Weights | None) -> np.ndarray:
    """A model's (2H, 2W, 3) float32 sRGB for a test case. One with linear output is rendered as the target was."""
    (height, width), camera = triple.mosaic.shape, triple.camera
    frame = Frame(
        triple.mosaic[..., None],
        RGGB,
        np.zeros((1, 1, 1)),
        np.ones(3),
        camera.gains,
        camera.matrix,
        Box(0, 0, width, height),
    )
    reference = to_float(triple.reference) if weights and weights.model.needs_reference else None
    measured, finish = (
        measure_frame(frame, overview(frame), weights),
        Finish(camera.matrix, look=triple.look, dtype="float32"),
    )
    return Enlarger(frame, measured, finish, reference=reference).pixels()


def _real_rows(raws: Sequence[Path], models: Models, say: Callable[[str], None]) -> list[list[compare.Panel]]:
    rows = []
    for path in raws:
        try:
            row: list[compare.Panel] = []
            for name, model in models.items():
                photograph = Photograph(path, model)
                if not row:
                    region = compare.detailed_region(photograph, photograph.region(None), _SHEET_SIDE // 2)
                    row.append(
                        (f"Before: {path.name[-24:]}", compare.converter(photograph, Options(), 2)[1].pixels(region))
                    )
                solved = isinstance(photograph.measured.weights.model, Bayes) and name != "bayes"
                label = f"bayes: {_short(name)} is for other sensors" if solved else _short(name)
                row.append((label, compare.restorer(photograph, Options(), 2).pixels(region)))
            rows.append(row)
        except (InputError, OSError) as error:
            say(f"error: {path}: {error}")
    return rows


def _short(name: str) -> str:
    return name.removesuffix(".safetensors").removesuffix("/weights")[-20:]
