"""Time rawsr beside its peers in one run, and print Markdown.

python -m benchmarks.speed [--parts peers sizes ...] [--raw FILE] [--peer-python PATH]

The peers are not dependencies. Install `rawtherapee-cli`, and give `--peer-python` an environment with the packages
that benchmarks/peers.py names. A peer that is missing is reported as such. Needs Linux or macOS.
"""

import argparse
import json
import os
import platform
import shutil
import subprocess
import sys
import tempfile
import time
from importlib import metadata
from pathlib import Path
from typing import NamedTuple

from PIL import Image

from benchmarks import inputs

RAWSR = Path(sys.executable).with_name("rawsr")
_RESIZE = (
    "[Resize]\nEnabled=true\nScale=2\nAppliesTo=Full image\nMethod=Lanczos\nDataSpecified=0\nAllowUpscaling=true\n"
)
# A child's peak memory starts from its parent's, so a small process stands between this one and the timed one.
_MEASURE = (
    "import resource, subprocess, sys, time; start = time.perf_counter(); subprocess.run(sys.argv[1:], check=True); "
    "print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
)


class Timing(NamedTuple):
    """Of one whole process."""

    seconds: float
    gigabytes: float
    output: str


class Bench:
    """A scratch folder with its inputs and its own compilation cache."""

    def __init__(self, folder: Path, args: argparse.Namespace) -> None:
        self.folder, self.args, self.out = folder, args, folder / "out"
        self.rate = self.stages("convolution")["GFLOP/s"]
        self.large = args.raw or self.raw(args.megapixels)

    def raw(self, megapixels: float, sensor: str = "bayer", bent: bool = False) -> Path:
        """A raw of that size."""
        path = self.folder / f"{megapixels:g}_{sensor}_{bent}.dng"
        return path if path.exists() else inputs.write_raw(path, megapixels, 0, sensor, bent)

    def run(self, *command: object, cache: bool = True) -> Timing:
        """Time a command, with no earlier result in its way."""
        shutil.rmtree(self.out, ignore_errors=True)
        self.out.mkdir()
        os.sync()
        environment = {**os.environ, "JAX_COMPILATION_CACHE_DIR": str(self.folder / "cache") if cache else ""}
        done = subprocess.run(
            [sys.executable, "-c", _MEASURE, *map(str, command)], capture_output=True, text=True, env=environment
        )
        if done.returncode:
            raise SystemExit(f"{command} failed:\n{done.stderr}")
        *lines, last = done.stdout.splitlines()
        seconds, peak = map(float, last.split())
        return Timing(seconds, peak * (1 if sys.platform == "darwin" else 1024) / 1e9, "\n".join(lines) or done.stderr)

    def upscale(self, path: Path, *options: object, before: str = "") -> Timing:
        """`rawsr upscale`, once its programs are in the cache."""
        command = (*before.split(), RAWSR, "upscale", path, "-o", self.out, *options)
        self.run(*command, "--crop", "0,0,512,512")
        return self.run(*command)

    def stages(self, *arguments: object, cache: bool = True) -> dict[str, float]:
        """What a function of `benchmarks.stages` measured."""
        return json.loads(self.run(sys.executable, "-m", "benchmarks.stages", *arguments, cache=cache).output)

    def peers(self) -> None:
        """The large raw to a 16-bit TIFF: ours and each peer's, in turn, and the median of `--repeats` rounds."""
        (self.folder / "resize.pp3").write_text(_RESIZE)
        tiff, script = self.out / "a.tif", Path(__file__).with_name("peers.py")
        commands: dict[str, list[object]] = {
            f"rawsr, {model}": [RAWSR, "upscale", self.large, "-o", tiff, "--model", model]
            for model in ("fast", "bayes")
        }
        for command in commands.values():
            self.run(*command, "--crop", "0,0,8,8")
        commands["rawpy, OpenCV Lanczos"] = [sys.executable, script, "lanczos", self.large, tiff]
        if shutil.which("rawtherapee-cli"):
            options = ["-q", "-o", tiff, "-p", self.folder / "resize.pp3", "-t", "-b16", "-Y", "-c", self.large]
            commands["RawTherapee, Lanczos"] = ["rawtherapee-cli", *options]
        else:
            print("\nRawTherapee is not installed.")
        rounds = [{name: self.run(*command) for name, command in commands.items()} for _ in range(self.args.repeats)]
        found = {name: sorted(one[name] for one in rounds)[len(rounds) // 2] for name in commands}
        if self.args.peer_python:
            network = self.run(self.args.peer_python, script, "network", self.large, tiff)
            found[f"rawpy, PyTorch ({network.output.splitlines()[-1]})"] = network
        else:
            print("\nNo --peer-python, so no PyTorch pipeline.")
        heading("Pipeline", "Seconds", "Peak GB", "fast over it", "bayes over it")
        for name, timing in found.items():
            row(name, *timing[:2], *(found[f"rawsr, {model}"].seconds / timing.seconds for model in ("fast", "bayes")))

    def sizes(self) -> None:
        """The command to TIFF, by size."""
        heading("Raw", "Model", "Seconds", "Peak GB")
        for model in ("fast", "bayes"):
            first = self.run(RAWSR, "upscale", self.raw(1), "-o", self.out, "--model", model, cache=False)
            row("1 MP, empty cache", model, *first[:2])
            for megapixels in self.args.sizes:
                row(f"{megapixels:g} MP", model, *self.upscale(self.raw(megapixels), "--model", model)[:2])

    def formats(self) -> None:
        """The other formats and ways of calling, with the default model."""
        heading("Case", "Seconds", "Peak GB")
        for options in ("dng", "dng --compress", "tiff --compress", "jpeg", "png"):
            row(f"--format {options}", *self.upscale(self.large, "--format", *options.split())[:2])
        merge = inputs.write_floating(self.folder / "merge.dng", self.raw(self.args.megapixels))
        row("--format dng, from a procedural raw in floating point", *self.upscale(merge, "--format", "dng")[:2])
        row(
            "--crop of 500x500",
            *self.run(RAWSR, "upscale", self.large, "-o", self.out, "--crop", "300,200,500,500")[:2],
        )
        for seed in range(12):
            inputs.write_raw(self.folder / "card" / f"{seed}.dng", 2, seed)
        row("A batch of twelve 2 MP raws", *self.run(RAWSR, "upscale", self.folder / "card", "-o", self.out)[:2])

    def features(self) -> None:
        """Each sensor, size and control on simulated raws, small and large, over the default on a Bayer raw."""
        cases: dict[str, tuple[tuple[str, bool], str]] = {
            "Bayer": (("bayer", False), ""),
            "X-Trans": (("xtrans", False), ""),
            "Full colour": (("linear", False), ""),
            "Straightened": (("bayer", True), ""),
        }
        sizes = ("--scale 1 --format dng", "--scale 1.5", "--scale 4", "--long-edge 2048 --format jpeg")
        others = ("--strength 1.5 --denoise 0.5", "--model dual")
        cases |= {f"`{options}`": (("bayer", False), options) for options in (*sizes, *others)}
        heading("Case", "1 MP, seconds", f"{self.args.megapixels:g} MP, seconds", "Over Bayer's", "Peak GB")
        usual = 0.0
        for name, (kind, options) in cases.items():
            small, large = (self.upscale(self.raw(n, *kind), *options.split()) for n in (1, self.args.megapixels))
            usual = usual or large.seconds
            row(name, small.seconds, large.seconds, large.seconds / usual, large.gigabytes)

    def cores(self) -> None:
        """The large raw on one core, on all, and on cores that stand in for devices. Needs Linux."""
        heading("On", "Seconds", "Peak GB")
        for name, before in (
            ("One core", "taskset -c 0"),
            ("All cores", ""),
            ("Two devices", "env JAX_NUM_CPU_DEVICES=2"),
        ):
            row(name, *self.upscale(self.large, before=before)[:2])

    def page(self) -> None:
        """`rawsr view` on the large raw. Needs Chromium."""
        heading("In the page", "Seconds")
        runs = [self.run(sys.executable, "-m", "benchmarks.page", self.large) for _ in range(2)]
        for name, seconds in json.loads(runs[1].output).items():
            row(name, seconds)

    def python(self) -> None:
        """`rawsr_jax.upscale` and `restore`, with no compilation cache."""
        heading("rawsr_jax.upscale", "Model", "Cold, seconds", "Warm, seconds", "`restore`, warm")
        for name, path in (("1 MP", self.raw(1)), ("Large", self.large)):
            for model in ("fast", "bayes"):
                row(name, model, *self.stages("call", path, model, cache=False).values())

    def split(self) -> None:
        """Where the seconds go."""
        raws = {**{f"{n:g} MP": self.raw(n) for n in self.args.sizes}, "Large": self.large}
        cases = [(name, path, model, "tif") for name, path in raws.items() for model in ("fast", "bayes")]
        cases += [("Large", self.large, "fast", suffix) for suffix in ("dng", "jpg", "png")]
        for number, (name, path, model, suffix) in enumerate([*cases, ("1 MP", self.raw(1), "dual", "tif")]):
            output = self.out / f"a.{suffix}"
            self.run(RAWSR, "upscale", path, "-o", output, "--model", model, "--crop", "0,0,8,8")
            found = self.stages("upscale", path, model, output)
            work = found.pop("GFLOP")
            if not number:
                heading("Raw", "Model", "To", *found, "Tiles' share of the convolution rate")
            row(name, model, suffix, *found.values(), work / found["tiles"] / self.rate)

    def interpolate(self) -> None:
        """RGB by 2, beside Pillow's Lanczos."""
        heading(
            "rawsr_jax.interpolate", "Cold, seconds", "Warm", "Pillow's Lanczos", "Warm over Pillow", "Command, JPEG"
        )
        for megapixels in (0.3, 12):
            found = self.stages("interpolate", megapixels, cache=False)
            Image.fromarray(inputs.photograph(megapixels)).save(self.folder / "a.jpg", quality=95)
            command = [self.run(RAWSR, "interpolate", self.folder / "a.jpg", "-o", self.out).seconds for _ in range(2)]
            row(f"{megapixels} MP", *found.values(), found["warm"] / found["Pillow"], command[1])

    def training(self) -> None:
        """A step of each config."""
        heading("Config", "Compile, seconds", "Step, seconds", "Share of the convolution rate")
        for name in self.args.configs:
            found = self.stages("train", name, 1 if name.startswith("dual") else 20, cache=False)
            row(name, found["compile"], found["step"], found["GFLOP"] / found["step"] / self.rate)

    def build(self) -> None:
        """A training split of over 1,000 MiB."""
        data = self.raw(24).read_bytes()
        (self.folder / "raws").mkdir()
        for number in range(self.args.build_raws):  # the padding keeps them from being skipped as copies
            (self.folder / "raws" / f"{number}.dng").write_bytes(data + bytes(number))
        timing = self.run(
            sys.executable,
            "-m",
            "tfds_builder",
            "--source",
            self.folder / "raws",
            "--data_dir",
            self.out,
            "--test_share=0",
            "--max_noise=1",
            "--min_sharpness=0",
        )
        info = json.loads(next(self.out.rglob("dataset_info.json")).read_text())["splits"][0]
        heading("Build", "Tiles", "MiB on disk", "Seconds", "Peak GB")
        row(
            f"{self.args.build_raws} raws of 24 MP",
            sum(map(int, info["shardLengths"])),
            int(info["numBytes"]) >> 20,
            *timing[:2],
        )


def heading(*names: str) -> None:
    """Start a table."""
    print(f"\n| {' | '.join(names)} |\n|{'---|' * len(names)}")


def row(*cells: object) -> None:
    """One line of a table."""
    print(f"| {' | '.join(f'{cell:.2f}' if isinstance(cell, float) else str(cell) for cell in cells)} |", flush=True)


def main() -> None:
    """Run the chosen parts."""
    parts = [
        "peers",
        "sizes",
        "formats",
        "features",
        "cores",
        "page",
        "python",
        "split",
        "interpolate",
        "training",
        "build",
    ]
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--parts", nargs="+", choices=parts, default=parts)
    parser.add_argument("--raw", type=Path, help="the large raw; default: a simulated one of --megapixels")
    parser.add_argument("--megapixels", type=float, default=24)
    parser.add_argument("--sizes", nargs="+", type=float, default=[1, 100], help="in megapixels")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--peer-python", type=Path)
    parser.add_argument("--configs", nargs="+", default=["fast", "dual"])
    parser.add_argument("--build-raws", type=int, default=56)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        bench = Bench(Path(folder), args)
        versions = f"Python {platform.python_version()}, JAX {metadata.version('jax')}"
        print(f"{time.strftime('%F')}: {os.cpu_count()} cores, {versions}. Convolution rate: {bench.rate:.0f} GFLOP/s.")
        for part in args.parts:
            getattr(bench, part)()


if __name__ == "__main__":
    main()
