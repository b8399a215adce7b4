"""Table 1 of the raw super-resolution paper, on your data. It goes on where it stopped.

python -m benchmarks.table1 [--data_dir FOLDER] [--narrow 4 --steps 800 --crop 32 --quick_recipe]

Build the `blind` and `non_blind` data sets first. With no flags, every row has the paper's size and recipe.
"""

import argparse
import json
from pathlib import Path

import jax

from configs import table1
from rawsr_jax import ops
from rawsr_jax.app.evaluation import evaluate
from rawsr_jax.errors import InputError
from rawsr_jax.io.files import whole_or_absent
from rawsr_jax.training.dataset import CONFIGS, find_build, read_triples
from rawsr_jax.training.loop import say, train_and_evaluate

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


def run_row(row: str, column: str, args: argparse.Namespace) -> dict:
    """Train and score one cell, or read its scores from an earlier run with the same budget and data."""
    config, build = table1.get_config(row), find_build(column, args.data_dir)
    for key in ("width", "blocks"):
        if key in config.settings:
            config.settings[key] = max(config.settings[key] // args.narrow, 1)
    config.update(dataset=str(build), steps=args.steps, crop=args.crop)
    if args.quick_recipe:
        config.update(optimizer="muon", learning_rate=6e-3, schedule="linear")
    config.update(log_every=max(args.steps // 10, 1), validation_size=4)
    budget = f"narrow{args.narrow}_steps{args.steps}_crop{args.crop}_{config.optimizer}"
    workdir = args.workdir / budget / build.parent.name / row
    if not (workdir / "scores.json").exists():
        say(f"== {row}, {column}")
        results = evaluate(read_triples(build), {row: train_and_evaluate(config, workdir)})[0]
        with whole_or_absent(workdir / "scores.json") as partial:
            partial.write_text(json.dumps(results, indent=1))
        jax.clear_caches()
    return json.loads((workdir / "scores.json").read_text())


def main() -> None:
    """Print the table as Markdown."""
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--data_dir", default="")
    parser.add_argument("--workdir", type=Path, default=Path("runs/table1"))
    parser.add_argument("--rows", nargs="+", choices=list(PAPER), default=list(PAPER))
    parser.add_argument("--narrow", type=int, choices=(1, 2, 4, 8), default=1, help="divides widths and block counts")
    parser.add_argument("--steps", type=int, default=80_000)
    parser.add_argument("--crop", type=int, default=256)
    parser.add_argument("--quick_recipe", action="store_true", help="Muon with a linear schedule, for short runs")
    args = parser.parse_args()
    try:
        cells = {row: [run_row(row, column, args) for column in CONFIGS] for row in args.rows}
    except InputError as error:
        raise SystemExit(f"error: {error}") from None
    except KeyboardInterrupt:
        raise SystemExit("Stopped. The same command goes on from here.") from None

    print("| Row | Blind, here | Non-blind, here | Blind, paper (other data) | Non-blind, paper (other data) |")
    print("|---|---|---|---|---|")
    for row, results in {"bicubic": cells[args.rows[0]], **cells}.items():
        ours = [f"{result[row]['psnr']:.2f} / {result[row]['ssim']:.4f}" for result in results]
        theirs = ["{:.2f} / {:.4f}".format(*PAPER[row][i : i + 2]) if row in PAPER else "" for i in (0, 2)]
        print(f"| {' | '.join([row, *ours, *theirs])} |")
    print(f"\n{ops.CONVENTION}. Each row: 1/{args.narrow} width, {args.steps} steps of 6 crops of {args.crop}.")


if __name__ == "__main__":
    main()
