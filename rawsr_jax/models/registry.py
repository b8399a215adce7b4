"""The names by which configs and weights files refer to models."""

import dataclasses
from collections.abc import Mapping
from importlib import metadata
from typing import Any

from rawsr_jax.errors import InputError
from rawsr_jax.models.base import Upscaler
from rawsr_jax.models.bayes import Bayes
from rawsr_jax.models.fast import Fast
from rawsr_jax.models.paper import baselines
from rawsr_jax.models.paper.dual import Dual

ENTRY_POINTS = "rawsr_jax.models"
MODELS: dict[str, type[Upscaler]] = {
    "fast": Fast,
    "bayes": Bayes,
    "dual": Dual,
    "sid": baselines.SID,
    "deepisp": baselines.DeepISP,
    "srcnn": baselines.SRCNN,
    "vdsr": baselines.VDSR,
    "srdensenet": baselines.SRDenseNet,
    "rdn": baselines.RDN,
}


def register_model(name: str, model: type[Upscaler]) -> None:
    """Make a model of your own known to this process. An installed package can use an entry point instead."""
    MODELS[name] = model


def build_model(name: str, settings: Mapping[str, Any]) -> Upscaler:
    """The named model with those settings."""
    if name not in MODELS:
        for entry in metadata.entry_points(group=ENTRY_POINTS, name=name):
            register_model(name, entry.load())
    if name not in MODELS:
        raise InputError(f"unknown model {name!r}: the known ones are {', '.join(MODELS)}")
    try:
        return MODELS[name](**settings)
    except (TypeError, ValueError) as error:
        raise InputError(f"wrong settings for the model {name!r}: {error}") from None


def model_name(model: Upscaler) -> str:
    """The inverse of `build_model`."""
    return next(name for name, kind in MODELS.items() if type(model) is kind)


def model_settings(model: Upscaler) -> dict[str, Any]:
    """All of a model's settings, the defaults too."""
    return {f.name: getattr(model, f.name) for f in dataclasses.fields(model) if f.name not in ("parent", "name")}
