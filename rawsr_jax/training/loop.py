"""The training loop."""

import contextlib
import copy
import dataclasses
import datetime
import functools
import math
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import jax
import numpy as np
from ml_collections import ConfigDict
from tensorboardX import SummaryWriter

from rawsr_jax import __version__
from rawsr_jax.errors import InputError
from rawsr_jax.io.files import whole_or_absent
from rawsr_jax.models import Upscaler, Weights, build_model, load_weights
from rawsr_jax.models.bayes import Bayes
from rawsr_jax.runtime.hints import jit_for_one_call
from rawsr_jax.training import data
from rawsr_jax.training.checkpoints import Checkpoints
from rawsr_jax.training.config import check_config
from rawsr_jax.training.growth import can_grow, grown_variables
from rawsr_jax.training.identity import example_seed, recipe, run_identity
from rawsr_jax.training.step import AXIS, State, build_step, build_validation, initial_state

WEIGHTS_NAME = "weights.safetensors"
_FIRST_REPORT = 10  # steps
# Wider ranges round more coarsely, which shows in skies, and narrower ones clip strong edges.
_RANGE_CROPS, _RANGE_SHARE = 256, 0.97


def say(line: str) -> None:
    """Print a line of progress, on the first host only."""
    if jax.process_index() == 0:
        print(line, file=sys.stderr, flush=True)


def train_and_evaluate(config: ConfigDict, workdir: Path) -> Weights:
    """Train, or go on from the checkpoint in `workdir`, and export `workdir / "weights.safetensors"`.

    A run that starts from weights never exports any that validate worse. SIGTERM or Ctrl-C saves a checkpoint
    and raises `KeyboardInterrupt`.
    """
    with contextlib.closing(Run(config, workdir)) as run, _stop_requests() as stop_requested:
        return run.train(stop_requested)


class Run:
    """A model, its data and its folder."""

    def __init__(self, config: ConfigDict, workdir: Path) -> None:
        check_config(config)
        self.model = build_model(config.model, config.settings.to_dict())
        if isinstance(self.model, Bayes):
            raise InputError("config.model is bayes, which is solved and has nothing to train")
        if config.crop % (multiple := math.lcm(4, *self.model.sampling.period)) or config.crop < 32:
            raise InputError(f"config.crop must be a multiple of {multiple}, and at least 32")
        self.model = self.model.for_crop(config.crop)
        self.source, self.validation = data.open_sources(config, say)
        self.config, self.workdir = copy.deepcopy(config), workdir
        self.config.conditions = config.conditions or self.source.conditions
        self.recipe, self.checkpoints = recipe(self.config), Checkpoints(workdir / "checkpoints")
        self.stored = self.checkpoints.record()
        self.start = load_weights(config.start_from) if config.start_from else None
        if self.start:
            self.start = dataclasses.replace(self.start, model=self.start.model.for_crop(config.crop))
            _check_start(self.start, config.start_from, None if self.stored else self.model, workdir)
        self.identity = run_identity(self.config, self.source, self.stored and self.stored["identity"], workdir)
        self.started_from = (self.stored or {}).get("started_from", self.start and self.start.training)
        self.start_psnr = -np.inf
        self.config.seed = example_seed(self.identity)
        self.board = SummaryWriter(str(workdir / "tensorboard")) if jax.process_index() == 0 else None
        self.validate = build_validation(self.model, self.config)
        self._introduce()

    def train(self, stop_requested: Callable[[], bool]) -> Weights:
        """Run to the limit of steps or of the clock."""
        config, limit = self.config, self.config.minutes * 60 or np.inf
        state, seconds = self._first_state()
        first = int(state.step)
        if first >= config.steps or seconds >= limit:
            say(f"This run ended at step {first}. To go on, raise config.steps or config.minutes.")
            return self._export(state, seconds)
        if first:
            say(f"Resuming from step {first}.")
        elif self.start:
            self._export(state, 0)
        # Placed as the step returns it, or the second step would be compiled again.
        local = jax.sharding.Mesh(np.array(jax.local_devices()), AXIS)
        state = jax.device_put(state, jax.sharding.NamedSharding(local, jax.sharding.PartitionSpec()))
        step_function, once_a_device = build_step(self.model, config), np.ones(jax.local_device_count(), np.float32)
        losses, previous, started, mark = [], None, None, (first + 1, seconds)

        for step, batch in enumerate(data.batches(self.source, config, first), first + 1):
            state, report = step_function(
                state, batch, once_a_device * (seconds / limit), once_a_device * stop_requested()
            )
            # Reading the step before leaves the devices busy, and gives every host the same facts to act on.
            known, previous = jax.device_get(report if previous is None else previous), report
            started = started or time.monotonic() - seconds  # the clock leaves out compilation
            seconds = time.monotonic() - started
            losses.append(float(known.loss))
            done = step >= config.steps or known.progress >= 1
            saving = done or known.stop or step % config.checkpoint_every == 0
            if not np.isfinite(known.loss) or (saving and not np.isfinite(jax.device_get(report.loss))):
                raise InputError(f"the loss is not finite by step {step}: lower config.learning_rate, in a new workdir")
            if done or step % config.log_every == 0 or step == first + _FIRST_REPORT:
                rate = (step - mark[0]) / max(seconds - mark[1], 1e-9)
                self._log(step, float(np.mean(losses)), rate, min((config.steps - step) / (rate or 1), limit - seconds))
                losses, mark = [], (step, seconds)
            if saving:
                on_host = jax.device_get(state)
                seconds = max(seconds, limit) if known.progress >= 1 else seconds
                record = {"identity": self.identity, "seconds": seconds, "started_from": self.started_from}
                self.checkpoints.save(on_host, record)
                weights = self._export(on_host, seconds)
                if done:
                    break
                if known.stop:
                    raise KeyboardInterrupt
        return weights

    def close(self) -> None:
        """Flush the logs."""
        self.checkpoints.close()
        if self.board:
            self.board.close()

    def _first_state(self) -> tuple[State, float]:
        """The last checkpoint and the training time behind it, or a new state."""
        variables = None
        if self.start and can_grow(self.start.model, self.model):  # a resumed run's shipped weights may be new ones
            variables = jax.device_get(grown_variables(self.start, self.model, jax.random.key(self.config.seed)))
            self.start_psnr = self._score(variables)[0] if self.board else self.start_psnr
        state = jax.device_get(jit_for_one_call(functools.partial(initial_state, self.model, self.config))(variables))
        return (self.checkpoints.state(state), self.stored["seconds"]) if self.stored else (state, 0.0)

    def _introduce(self) -> None:
        config, padded = self.config, data.padded_batch_size(self.config)
        say(f"Data: {self.source.description}, captured under {config.conditions!r} conditions.")
        if not (config.photos or config.dataset):
            say("For real data, add --config.photos=FOLDER, or --config.dataset=blind after `python -m tfds_builder`.")
        say(f"Devices: {_devices()}.")
        if padded != config.batch_size:
            say(f"The batch of {config.batch_size} is padded to {padded} with examples of no weight, to divide evenly.")
        clock = f" or {config.minutes:g} minutes" if config.minutes else ""
        say(
            f"Training {config.model} for {config.steps} steps{clock}; the expected time follows {_FIRST_REPORT} steps."
        )

    def _log(self, step: int, loss: float, rate: float, remaining: float) -> None:
        left = datetime.timedelta(seconds=round(max(remaining, 0)))
        say(f"step {step}: loss {loss:.5f}, {rate:.2f} steps/s, expected time left {left}")
        if self.board:
            self.board.add_scalar("loss", loss, step)
            self.board.add_scalar("steps_per_second", rate, step)

    def _export(self, state: State, seconds: float) -> Weights:
        record: dict[str, Any] = {
            "version": __version__,
            "config": self.recipe,
            "data": self.source.description,
            "devices": _devices(),
            "steps": int(state.step),
            "minutes": round(seconds / 60, 1),
        }
        if self.started_from:
            record["started_from"] = self.started_from
        weights = Weights(self.model, state.variables(), record)
        if not self.board:
            return weights
        score, peaks = self._score(weights.variables)
        record["validation_psnr"], path = score, self.workdir / WEIGHTS_NAME
        self.board.add_scalar("validation_psnr", score, int(state.step))
        line = f"step {state.step}: validation PSNR {score:.2f} dB on sRGB crops"
        if score < self.start_psnr:
            say(f"{line}, under the {self.start_psnr:.2f} at the start; not exported")
            return load_weights(path) if path.exists() else self.start or weights
        weights.ranges.update(self._ranges(weights.variables) if peaks else {})
        with whole_or_absent(path) as partial:
            partial.write_bytes(weights.to_bytes())
        say(f"{line}; wrote {path}")
        return weights

    def _score(self, variables: Any) -> tuple[float, Any]:
        score, peaks = self.validate(variables, data.validation_scenes(self.validation, self.config), 0)
        return round(float(score), 3), peaks

    def _ranges(self, variables: Any) -> dict[str, np.ndarray]:
        """For 8-bit layers: what most captures of the training scenes stay within."""
        found = [
            self.validate(variables, data.validation_scenes(self.source, self.config, first, held_out=False), first)[1]
            for first in range(0, _RANGE_CROPS, self.config.validation_size)
        ]
        return jax.tree.map(lambda *peaks: np.quantile(np.vstack(peaks), _RANGE_SHARE, 0).astype("f4"), *found)


def _check_start(start: Weights, name: str, model: Upscaler | None, workdir: Path) -> None:
    """`model` is None once the run has a checkpoint, which takes the place of the starting weights."""
    if model and not can_grow(start.model, model):
        raise InputError(f"{name} holds another model than config.model and config.settings describe")
    if Path(name).resolve() == (workdir / WEIGHTS_NAME).resolve():
        raise InputError(f"this run would overwrite {name}, from which it starts: name a new --workdir")


def _devices() -> str:
    return f"{jax.device_count()} x {jax.local_devices()[0].device_kind} on {jax.process_count()} host(s)"


@contextlib.contextmanager
def _stop_requests() -> Iterator[Callable[[], bool]]:
    """Turn Ctrl-C and SIGTERM into a flag, so that the run can stop between two steps."""
    requested = threading.Event()
    numbers = (signal.SIGINT, signal.SIGTERM) if threading.current_thread() is threading.main_thread() else ()
    before = {number: signal.signal(number, lambda *_: requested.set()) for number in numbers}
    try:
        yield requested.is_set
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
