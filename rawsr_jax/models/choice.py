"""Which weights a `--model` gives for a sensor."""

import os

from rawsr_jax.io.files import file_digest
from rawsr_jax.models.weights import Weights, load_weights, shipped_weights
from rawsr_jax.sampling import Sampling

Model = str | os.PathLike[str] | Weights
"""The name of a shipped family such as "fast", "bayes", a weights file, or weights in memory."""


def open_model(model: Model) -> str | Weights:
    """A name that picks weights by the sensor stays a name. Anything else is opened, and so checked."""
    if isinstance(model, Weights) or (isinstance(model, str) and (model == "bayes" or model in shipped_weights())):
        return model
    return load_weights(os.fspath(model))


def weights_for(model: Model, sampling: Sampling) -> Weights | None:
    """The weights that take that sensor, or None where the Bayesian solve must serve."""
    opened = open_model(model)
    candidates = [opened] if isinstance(opened, Weights) else map(load_weights, _family(opened))
    return next((weights for weights in candidates if weights.model.takes(sampling)), None)


def model_digest(model: str | Weights) -> str:
    """Changes whenever any of its weights do."""
    if isinstance(model, Weights):
        return model.digest()
    return "".join(file_digest(shipped_weights()[name]) for name in _family(model)) or model


def _family(name: str) -> list[str]:
    """`NAME` is for Bayer sensors, and `NAME_SENSOR` for each other kind."""
    return sorted(other for other in shipped_weights() if name in (other, other.partition("_")[0]))
