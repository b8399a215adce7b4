"""Timings inside one process. `benchmarks.speed` starts this: python -m benchmarks.stages NAME ARGUMENT..."""

import contextlib
import json
import sys
import time
import timeit
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

_found: dict[str, float] = {}


@contextlib.contextmanager
def stage(name: str) -> Iterator[None]:
    """Record the seconds that the block takes."""
    start = time.perf_counter()
    yield
    _found[name] = time.perf_counter() - start


def best_of(count: int, function: Callable[[], object]) -> float:
    """The least seconds of `count` calls."""
    return min(timeit.repeat(function, number=1, repeat=count))


def convolution() -> None:
    """What XLA makes of this machine: 3x3 convolutions of 64 channels in float32."""
    import jax
    import numpy as np

    from rawsr_jax import ops

    x, weights = jax.device_put((np.ones((1, 136, 136, 64), np.float32), np.full((3, 3, 64, 64), 1e-3, np.float32)))
    twice = jax.jit(lambda x, weights: ops.convolve_packed(ops.convolve_packed(x, weights), weights))
    _found["GFLOP/s"] = (
        2 * 9 * 64**2 * (134**2 + 132**2) / best_of(40, lambda: twice(x, weights).block_until_ready()) / 1e9
    )


def upscale(path: str, model: str, output: str) -> None:
    """The command's stages one after another, with its process settings and without its overlap.

    `output`'s extension names the format.
    """
    from rawsr_jax.runtime.allocator import restart_with_huge_pages

    restart_with_huge_pages()
    with stage("import"):
        from rawsr_jax.app import terminal

        terminal.set_up_process()
        from rawsr_jax.app.naming import format_of
        from rawsr_jax.app.photograph import Photograph
        from rawsr_jax.frame import Box
        from rawsr_jax.io.dng import write_dng
        from rawsr_jax.io.dng_color import color_tags
        from rawsr_jax.io.files import whole_or_absent
        from rawsr_jax.io.raws import read_raw
        from rawsr_jax.io.writers import Canvas, write_image
    with stage("read"):
        read_raw(Path(path))
    with stage("look and measure"):
        photograph = Photograph(Path(path), model)
    _found["look and measure"] -= _found["read"]
    format = format_of(Path(output)) or "tiff"
    finish = photograph.finish(photograph.space, "uint8" if format == "jpeg" else "uint16")
    with stage("first tile"):
        enlarger = photograph.enlarger(photograph.linear_finish() if format == "dng" else finish)
        enlarger.pixels(Box(0, 0, 1, 1))
    with stage("tiles"):
        pixels = enlarger.pixels()
    with stage("write"), whole_or_absent(Path(output)) as partial:
        canvas = Canvas(pixels.shape, pixels.dtype.name)  # type: ignore[arg-type]
        if format == "dng":
            preview = photograph.preview(photograph.region(None))
            tags = color_tags(photograph.raw, photograph.metadata, photograph.baseline_exposure(), stripped=False)
            write_dng(partial, canvas, [pixels], preview, tags, [])
        else:
            write_image(partial, format, canvas, [pixels])
    _found["GFLOP"] = 2 * multiply_adds(photograph.measured.weights.model) * pixels.size / 12 / 1e9


def multiply_adds(model: Any) -> float:
    """For each raw pixel of one pass, halos apart, as XLA counts them."""
    import jax

    from rawsr_jax.models.base import blank_shot

    side = getattr(model, "patch", 288)  # a multiple of every stride
    shot = blank_shot(side, model.sampling)
    cost: Any = jax.jit(model.apply).lower(jax.eval_shape(model.init, jax.random.key(0), shot), shot).cost_analysis()
    return cost["flops"] / 2 / side**2


def call(path: str, model: str) -> None:
    """`rawsr_jax.upscale`, first in a new process and then again; and `restore` on its values."""
    with stage("cold"):
        import rawsr_jax

        rawsr_jax.upscale(path, model=model)
    with stage("warm"):
        rawsr_jax.upscale(path, model=model)
    from rawsr_jax.io.raws import read_raw

    frame = read_raw(Path(path)).frame
    values = frame.window(0, 0, *frame.counts.shape[:2]).squeeze()
    _found["restore"] = best_of(2, lambda: rawsr_jax.restore(values, frame.cell or "RGGB", frame.gains, model=model))


def interpolate(megapixels: str) -> None:
    """`rawsr_jax.interpolate` and Pillow's Lanczos on one RGB image."""
    from PIL import Image

    import rawsr_jax
    from benchmarks.inputs import photograph

    pixels = photograph(float(megapixels))
    image = Image.fromarray(pixels)
    with stage("cold"):
        rawsr_jax.interpolate(pixels)
    _found["warm"] = best_of(3, lambda: rawsr_jax.interpolate(pixels))
    _found["Pillow"] = best_of(3, lambda: image.resize((2 * image.width, 2 * image.height), Image.Resampling.LANCZOS))


def train(name: str, steps: str) -> None:
    """One step of `configs/NAME.py`, on procedural scenes."""
    import importlib

    import jax
    import numpy as np

    from rawsr_jax.models import build_model
    from rawsr_jax.runtime.allocator import tune_for_training
    from rawsr_jax.training import data, step

    tune_for_training()
    config = importlib.import_module(f"configs.{name}").get_config()
    config.update(dataset="", conditions=config.conditions or "blind")
    model, zeros = build_model(config.model, config.settings.to_dict()), np.zeros(jax.local_device_count(), np.float32)
    batch = next(data.batches(data.open_sources(config, print)[0], config, 0))
    with stage("compile"):
        state = jax.device_get(jax.jit(lambda: step.initial_state(model, config))())
        built = step.build_step(model, config)
        compiled = built.func.lower(*built.args, state, batch, zeros, zeros).compile()  # type: ignore[attr-defined]
    _found["step"] = best_of(
        int(steps), lambda: jax.block_until_ready(compiled(*built.args, state, batch, zeros, zeros))
    )
    _found["GFLOP"] = compiled.cost_analysis()["flops"] * jax.local_device_count() / 1e9


if __name__ == "__main__":
    functions: list[Callable[..., None]] = [convolution, upscale, call, interpolate, train]
    next(function for function in functions if function.__name__ == sys.argv[1])(*sys.argv[2:])
    print(json.dumps(_found))
