"""The weights file: safetensors, with the model's settings, how it was trained and a format version."""

import functools
import hashlib
import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import jax
import numpy as np
import safetensors
import safetensors.numpy
from flax import traverse_util

from rawsr_jax import ops
from rawsr_jax.errors import InputError
from rawsr_jax.models.base import Upscaler, blank_shot
from rawsr_jax.models.bayes import GOOD_LENS, Bayes
from rawsr_jax.models.registry import build_model, model_name, model_settings
from rawsr_jax.sampling import RGGB, Cell

FORMAT_VERSION = 6
SHIPPED = Path(__file__).parent.parent / "weights"
_KEY, _RANGES = "rawsr", "ranges/"


@dataclass(frozen=True, eq=False)
class Weights:
    """A model, its Flax variables, and a record of its training.

    `ranges` bound each input channel of the layers, by their Flax paths, that a pipeline may run in 8 bits.
    """

    model: Upscaler
    variables: Any
    training: dict[str, Any] = field(default_factory=dict)
    ranges: dict[str, np.ndarray] = field(default_factory=dict)

    def to_bytes(self) -> bytes:
        """The contents of a weights file."""
        header = {
            "format_version": FORMAT_VERSION,
            "model": model_name(self.model),
            "settings": model_settings(self.model),
            "training": self.training,
        }
        arrays = {k: np.ascontiguousarray(v) for k, v in traverse_util.flatten_dict(self.variables, sep="/").items()}
        arrays |= {_RANGES + path: np.ascontiguousarray(ranges) for path, ranges in self.ranges.items()}
        return safetensors.numpy.save(arrays, {_KEY: json.dumps(header)})

    def digest(self) -> str:
        """The SHA-256 of `to_bytes`."""
        return hashlib.sha256(self.to_bytes()).hexdigest()


def shipped_weights() -> dict[str, Path]:
    """The files that come with the package, by name."""
    return {path.stem: path for path in SHIPPED.glob("*.safetensors")}


@functools.cache
def solved_weights(model: Upscaler) -> Weights:
    """A model that learns nothing, with its constants."""
    return Weights(model, jax.jit(lambda: model.init(jax.random.key(0), blank_shot(sampling=model.sampling)))())


@functools.cache
def bayes_weights(cell: Cell | None = RGGB, channels: int = 3, radius: float = GOOD_LENS) -> Weights:
    """The Bayesian solve for a sensor, behind optics that blur as a disk of that radius does."""
    filters = jax.jit(ops.sensor_filters, static_argnums=0)(ops.sensor_sampling(cell, channels, radius))
    return Weights(Bayes(cell, channels), {"constants": {"filters": filters._asdict()}})


def load_weights(name: str | Path) -> Weights:
    """Open shipped weights by name, or a weights file by path. "fast" and "bayes" are for Bayer sensors."""
    if name == "bayes":
        return bayes_weights()
    shipped = shipped_weights()
    path = shipped.get(str(name), Path(name))
    if not path.is_file():
        raise InputError(f"no model {str(name)!r}: name {', '.join([*sorted(shipped), 'bayes'])} or a weights file")
    try:
        with safetensors.safe_open(path, "numpy") as file:
            header = json.loads(file.metadata()[_KEY])
            arrays = {key: file.get_tensor(key) for key in file.keys()}  # noqa: SIM118
        if header["format_version"] > FORMAT_VERSION:
            raise InputError(f"{path} has weights format {header['format_version']}: upgrade rawsr-jax to open it")
        model = build_model(header["model"], header["settings"])
        training = header["training"]
    except safetensors.SafetensorError, json.JSONDecodeError, KeyError, TypeError:
        raise InputError(f"{path} is not a rawsr-jax weights file, or is damaged") from None
    ranges = {key.removeprefix(_RANGES): arrays.pop(key) for key in list(arrays) if key.startswith(_RANGES)}
    for layer, bounds in ranges.items():
        if bounds.shape != np.shape(arrays.get(f"params/{layer}/kernel", 0))[-2:-1] or not bounds.ndim:
            raise InputError(f"{path} has ranges that do not fit its layer {layer}")
    variables = traverse_util.unflatten_dict(arrays, sep="/")
    if str(name) not in shipped:  # those are tested, and tracing a model takes a noticeable part of a second
        _check_arrays(path, model, variables)
    return Weights(model, variables, training, ranges)


def _check_arrays(path: Path, model: Upscaler, variables: Any) -> None:
    try:
        shot = blank_shot(sampling=model.sampling)
        # Applying stops at the first array that is missing, where initialising would build whatever the settings say.
        jax.eval_shape(model.apply, variables, shot)
        expected = jax.eval_shape(model.init, jax.random.key(0), shot)
        fits = jax.tree.map(np.shape, expected) == jax.tree.map(np.shape, variables)
    except Exception:  # a model given absurd settings can fail in any way
        fits = False
    if not fits:
        raise InputError(f"{path} does not hold the arrays that its model needs")
