"""`rawsr evaluate`: scores on test cases, or a sheet to judge by eye on real raws."""

import functools
import json
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from rawsr_jax import ops
from rawsr_jax.app import compare
from rawsr_jax.app.cases import finished_pictures, saved, simulated_triples
from rawsr_jax.app.options import Options
from rawsr_jax.app.photograph import Photograph
from rawsr_jax.app.terminal import printable
from rawsr_jax.errors import InputError, UsageError
from rawsr_jax.frame import Box, Frame
from rawsr_jax.io.files import IMAGE_SUFFIXES, RAW_SUFFIXES, find_files, whole_or_absent
from rawsr_jax.io.images import to_float, to_integer
from rawsr_jax.measure.measurements import measure_frame
from rawsr_jax.measure.overview import overview
from rawsr_jax.models import Weights
from rawsr_jax.models.bayes import Bayes
from rawsr_jax.models.choice import Model, open_model, weights_for
from rawsr_jax.models.paper.baselines import bicubic
from rawsr_jax.pipeline.enlarger import Enlarger, Finish
from rawsr_jax.sampling import BAYER, RGGB
from rawsr_jax.training.triples import Triple

Models = Mapping[str, Model]
Method = Callable[[Triple], np.ndarray]
"""A test case to (2H, 2W, 3) sRGB in 0..1."""

_SHEET_ROWS, _SHEET_SIDE = 24, 256


@dataclass(frozen=True)
class Evaluation:
    """The arguments of `rawsr evaluate`."""

    dataset: str
    models: Sequence[str]
    pictures: Sequence[Path]
    conditions: str | None
    data_dir: str
    output: Path
    save_cases: bool
    per_image: bool

    @property
    def _inside(self) -> bool:
        """Whether the inputs lie in the output folder. Otherwise what is there is ours, and no input."""
        return Path(self.dataset).resolve().is_relative_to(self.output.resolve())

    def run(self, say: Callable[[str], None]) -> bool:
        """Print the table, and write `scores.json` and `sheet.png`. False if a file could not be used."""
        models, path, failed = {name: open_model(name) for name in self.models}, Path(self.dataset), []
        found = find_files(path, RAW_SUFFIXES | IMAGE_SUFFIXES) if path.is_dir() else [path] if path.is_file() else []
        found = [file for file in found if not file.resolve().is_relative_to(self.output.resolve()) or self._inside]
        raws = [file for file in found if file.suffix.lower() in RAW_SUFFIXES]

        def report(file: Path, error: Exception) -> None:
            failed.append(file)
            say(f"error: {file}: {error}")

        if self.conditions and (raws or not found):
            raise UsageError("--conditions is for a folder of photographs; a build has its own, and raws need one")
        if raws and (self.pictures or self.save_cases):
            raise UsageError("real raws have no true image to score against; build a data set from them")
        if raws:
            rows = _real_rows(raws, models, report)
        elif found:
            conditions = self.conditions or "blind"
            triples = simulated_triples(found, path, conditions, report)
            rows = self._score(triples, models, f"{path.resolve().name}, {conditions}", say)
        else:
            from rawsr_jax.training.dataset import find_build, read_triples  # TFDS is slow to import

            build = find_build(self.dataset, self.data_dir)
            rows = self._score(read_triples(build), models, build.resolve().parent.name, say)
        if rows:
            compare.write_sheet(self.output / "sheet.png", rows)
            say(f"Wrote {self.output / 'sheet.png'}")
        return not failed

    def _score(
        self, triples: Iterable[Triple], models: Models, title: str, say: Callable[[str], None]
    ) -> list[list[compare.Panel]]:
        triples = saved(triples, self.output / "cases") if self.save_cases else triples
        results, rows = evaluate(triples, models, {f"{folder}/": finished_pictures(folder) for folder in self.pictures})
        lines = list(results.items())
        if self.per_image:
            lines = [(f"{one['name']}: {name}", one) for name, each in lines for one in each["images"]] + lines
        width = max(len(printable(name)) for name, _ in lines)
        print(f"{'model':{width}}   PSNR    SSIM")
        for name, result in lines:
            print(f"{printable(name):{width}}  {result['psnr']:5.2f}  {result['ssim']:.4f}")
        print(f"{len(results['bicubic']['images'])} images. {ops.CONVENTION}.")
        with whole_or_absent(self.output / "scores.json") as partial:
            partial.write_text(
                json.dumps({"dataset": title, "convention": ops.CONVENTION, "models": results}, indent=1)
            )
        say(f"Wrote {self.output / 'scores.json'}")
        return rows


def evaluate(
    triples: Iterable[Triple], models: Models, others: Mapping[str, Method] | None = None
) -> tuple[dict[str, Any], list[list[compare.Panel]]]:
    """The scores of bicubic, each model and any other methods, in the mean and by image; and crops for a sheet."""
    methods: dict[str, Method] = {"bicubic": lambda triple: np.asarray(bicubic(to_float(triple.reference)[None])[0])}
    for name, model in models.items():
        if (weights := weights_for(model, BAYER)) is None and model != "bayes":
            raise InputError(f"test cases are Bayer mosaics, and {name} is for another sensor")
        methods[name] = functools.partial(restore, weights=weights)
    methods |= others or {}
    scored: dict[str, list[dict[str, Any]]] = {name: [] for name in methods}
    rows: list[list[compare.Panel]] = []
    for triple in triples:
        truth, row = to_float(triple.target), []
        top, left = (max(n - _SHEET_SIDE, 0) // 2 for n in truth.shape[:2])
        middle = np.s_[top : top + _SHEET_SIDE, left : left + _SHEET_SIDE]
        for name, method in methods.items():
            image = method(triple).clip(0, 1)
            psnr, ssim = map(float, compare.scores(image, truth))
            scored[name].append({"name": triple.name, "psnr": psnr, "ssim": ssim})
            row.append((f"{_short(name)}: {psnr:.2f} dB", to_integer(image[middle])))
        if len(rows) < _SHEET_ROWS:
            rows.append([*row, (f"Truth: {printable(triple.name)[-24:]}", to_integer(truth[middle]))])
    if not rows:
        raise InputError("there is no picture to score")
    return {
        name: {**{key: float(np.mean([image[key] for image in images])) for key in ("psnr", "ssim")}, "images": images}
        for name, images in scored.items()
    }, rows


def restore(triple: Triple, weights: Weights | None) -> np.ndarray:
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


def _real_rows(
    raws: Sequence[Path], models: Models, report: Callable[[Path, Exception], None]
) -> list[list[compare.Panel]]:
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
            report(path, error)
    return rows


def _short(name: str) -> str:
    return name.removesuffix(".safetensors").removesuffix("/weights")[-20:]
