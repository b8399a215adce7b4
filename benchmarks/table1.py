"""Table 1 of the raw super-resolution paper, with section 4.4's data ablation. It goes on where it stopped.

python -m benchmarks.table1 [--data_dir FOLDER | --photos FOLDER --test FOLDER] [--equal_budget]

It reads the built `blind` and `non_blind` data sets, or plain folders of photographs. Without `--equal_budget`, every
row has the paper's size and recipe. Several processes may share the work, each with `--rows` of its own.
"""

import argparse
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import jax
import numpy as np
from ml_collections import ConfigDict

from benchmarks.stages import multiply_adds
from configs import data_ablation, table1
from rawsr_jax import ops
from rawsr_jax.app.cases import simulated_triples
from rawsr_jax.app.evaluation import evaluate
from rawsr_jax.errors import InputError
from rawsr_jax.io.files import IMAGE_SUFFIXES, find_files, whole_or_absent
from rawsr_jax.runtime.allocator import tune_for_training
from rawsr_jax.training.loop import WEIGHTS_NAME, say, train_and_evaluate
from rawsr_jax.training.triples import Triple

PAPER = {  # PSNR and SSIM, blind and non-blind, on the authors' selection from MIT-Adobe FiveK
    "sid": (21.87, 0.7325, 21.89, 0.7346),
    "deepisp": (21.71, 0.7323, 21.84, 0.7382),
    "srcnn": (28.83, 0.7556, 29.19, 0.7625),
    "vdsr": (29.32, 0.7686, 29.88, 0.7803),
    "srdensenet": (29.46, 0.7732, 30.05, 0.7844),
    "rdn": (29.93, 0.7804, 30.46, 0.7897),
    "no_color_branch": (20.54, 0.7252, 21.13, 0.7413),
    "global_color": (29.81, 0.7954, 30.29, 0.8095),
    "no_raw": (30.05, 0.7827, 30.51, 0.7921),
    "no_fusion": (30.73, 0.8025, 31.68, 0.8252),
    "full": (30.79, 0.8044, 31.79, 0.8272),
}
SEEDS = {"full": 0, "full_seed_1": 1, "full_seed_2": 2}
SIMPLE_DATA = "simple_data"  # the full model, trained with all three of section 4.4's shortcuts
ROWS = [*{**PAPER, **SEEDS}, SIMPLE_DATA]
COLUMNS = ("blind", "non_blind")
# Each has about 70,000 `multiply_adds`. Those that are not named keep the full model's.
NARROW: dict[str, dict[str, int]] = {
    "sid": {"width": 54, "levels": 3},
    "deepisp": {"width": 24},
    "srcnn": {"width": 54},
    "vdsr": {"width": 10},
    "srdensenet": {"width": 24, "blocks": 5},
    "rdn": {"width": 14, "blocks": 3, "depth": 4},
    "no_color_branch": {"width": 72},
    "global_color": {"width": 64},
    "full": {"width": 32},
}


def row_config(row: str, equal_budget: bool) -> ConfigDict:
    """A row's recipe for the blind column."""
    config = data_ablation.get_config() if row == SIMPLE_DATA else table1.get_config("full" if row in SEEDS else row)
    config.seed = SEEDS.get(row, 0)
    if equal_budget:  # Adam leaves the full model under bicubic in runs this short
        config.update(steps=10_000, crop=48, optimizer="muon", learning_rate=4e-3, schedule="linear")
        config.validation_size = 64
        config.settings.update(NARROW.get(row, NARROW["full"]))
    return config


def cell_run(row: str, column: str, args: argparse.Namespace) -> tuple[ConfigDict, Path]:
    """A cell's config and folder. Under the equal budget, non-blind is fine-tuned from blind."""
    config = row_config(row, args.equal_budget)
    config.update(steps=args.steps or config.steps, conditions=column, photos=args.photos, data_dir=args.data_dir)
    config.dataset = "" if args.photos else column
    budget = args.workdir / f"{'equal' if args.equal_budget else 'paper'}_{config.steps}"
    if args.equal_budget and column != "blind":
        config.update(start_from=str(budget / "blind" / row / WEIGHTS_NAME), steps=-(-config.steps // 5))
        config.learning_rate /= 2
    config.update(log_every=max(config.steps // 10, 1), checkpoint_every=max(config.steps // 2, 1))
    return config, budget / column / row


def cell_scores(row: str, column: str, args: argparse.Namespace) -> dict[str, Any]:
    """Train and score one cell, or go on with it."""
    config, workdir = cell_run(row, column, args)
    if not (workdir / "scores.json").exists():
        say(f"== {row}, {column}")
        weights = train_and_evaluate(config, workdir)
        results = evaluate(test_cases(column, args), {row: weights})[0]
        results |= {"multiply_adds": multiply_adds(weights.model), "training": weights.training}
        with whole_or_absent(workdir / "scores.json") as partial:
            partial.write_text(json.dumps(results, indent=1))
        jax.clear_caches()
    return json.loads((workdir / "scores.json").read_text())


def test_cases(column: str, args: argparse.Namespace) -> Iterator[Triple]:
    """From the folder of photographs, or else the build."""

    def refuse(path: Path, error: Exception) -> None:
        raise InputError(f"{path}: {error}")

    if args.test:
        return simulated_triples(find_files(args.test, IMAGE_SUFFIXES), args.test, column, refuse)
    from rawsr_jax.training.dataset import find_build, read_triples  # TFDS is slow to import

    return read_triples(find_build(column, args.data_dir))


def print_table(cells: dict[str, list[dict[str, Any]]]) -> None:
    """As Markdown, with the range of the seeds."""
    print("| Row | Multiply-adds | Blind, here | Non-blind, here | Blind, paper | Non-blind, paper |")
    print("|---|---|---|---|---|---|")
    for row, results in {"bicubic": max(cells.values(), key=len), **cells}.items():
        cost = "" if row == "bicubic" else f"{round(results[0]['multiply_adds'], -3):,.0f}"
        ours = [f"{result[row]['psnr']:.2f} / {result[row]['ssim']:.4f}" for result in results]
        theirs = ["{:.2f} / {:.4f}".format(*PAPER[row][i : i + 2]) if row in PAPER else "" for i in (0, 2)]
        print(f"| {' | '.join([row, cost, *[*ours, ''][:2], *theirs])} |")
    print(f"\n{ops.CONVENTION}.")
    if SEEDS.keys() <= cells.keys():
        spreads = np.ptp([[result[row]["psnr"] for result in cells[row]] for row in SEEDS], 0)
        print("The seeds span {:.2f} dB blind, and {:.2f} dB non-blind.".format(*spreads))


def main() -> None:
    """Run the rows, and print the table."""
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--data_dir", default="", help="where the builds are")
    parser.add_argument("--photos", default="", help="a folder of photographs to train on, in place of the builds")
    parser.add_argument("--test", type=Path, help="a folder of photographs to score on, in place of the builds")
    parser.add_argument("--workdir", type=Path, default=Path("runs/table1"), help="name a new one for other data")
    parser.add_argument("--rows", nargs="+", choices=ROWS, default=ROWS)
    parser.add_argument("--equal_budget", action="store_true", help="small rows of equal cost, with a short recipe")
    parser.add_argument("--steps", type=int, help="in place of the recipe's")
    args = parser.parse_args()
    tune_for_training()
    try:
        cells = {
            row: [cell_scores(row, column, args) for column in COLUMNS[: 1 if row == SIMPLE_DATA else 2]]
            for row in args.rows
        }
    except InputError as error:
        raise SystemExit(f"error: {error}") from None
    except KeyboardInterrupt:
        raise SystemExit("Stopped. The same command goes on from here.") from None
    print_table(cells)


if __name__ == "__main__":
    main()
