"""Which weights a `--model` gives for a sensor."""

import os

from rawsr_jax.io.files import file_digest
from rawsr_jax.models.weights import Weights, load_weights, shipped_weights
from rawsr_jax.sampling import Sampling

Model = str | os.PathLike[str] | Weights
"""A key of `FAMILIES`, the name of other shipped weights, a weights file, or weights in memory."""

FAMILIES: dict[str, tuple[str, ...]] = {"fast": ("fast", "fast_linear", "fast_xtrans"), "bayes": ()}
"""The shipped weights from which the sensor picks."""


def open_model(model: Model) -> str | Weights:
    """A family's name stays a name. Anything else is opened, and so checked."""
    if isinstance(model, Weights) or (isinstance(model, str) and model in FAMILIES):
        return model
    return load_weights(os.fspath(model))


def weights_for(model: Model, sampling: Sampling) -> Weights | None:
    """The weights that take that sensor, or None where the Bayesian solve must serve."""
    opened = open_model(model)
    candidates = [opened] if isinstance(opened, Weights) else map(load_weights, FAMILIES[opened])
    return next((weights for weights in candidates if weights.model.takes(sampling)), None)


def model_digest(model: str | Weights) -> str:
    """Changes whenever any of its weights do."""
    if isinstance(model, Weights):
        return model.digest()
    return "".join(file_digest(shipped_weights()[name]) for name in FAMILIES[model]) or model
