"""Starting a larger network, or one for another sensor, from trained weights."""

import dataclasses
from typing import Any

import jax
import numpy as np
from flax import traverse_util

from rawsr_jax.models import Upscaler, Weights
from rawsr_jax.models.base import blank_shot
from rawsr_jax.models.fast import Fast
from rawsr_jax.runtime.hints import jit_for_one_call
from rawsr_jax.sampling import RGGB


def can_grow(small: Upscaler, large: Upscaler) -> bool:
    """Whether `large` is `small`, with at most more of what that kind of model lets grow, or a richer sensor."""
    if type(small) is not type(large) or any(getattr(small, name) > getattr(large, name) for name in small.growable):
        return False
    changeable = (*small.growable, "sensor") if isinstance(small, Fast) and small.sensor != "xtrans" else small.growable
    if small.sampling.cell is None and large.sampling.cell == RGGB:
        return False
    return dataclasses.replace(small, **{name: getattr(large, name) for name in changeable}) == large


def grown_variables(start: Weights, model: Upscaler, key: jax.Array) -> Any:
    """Variables for `model` under which it gives the same output as `start`, or for another sensor a like one.

    An array that has grown is filled up with zeros. A new one is initialised: new branches start at zero.
    """
    if start.model == model:
        return start.variables
    fresh = jit_for_one_call(model.init)(key, blank_shot(sampling=model.sampling))
    kept = start.variables if start.model.sampling == model.sampling else {"params": start.variables["params"]}
    old, new = traverse_util.flatten_dict(kept), traverse_util.flatten_dict(fresh)
    for path, values in old.items():
        new[path] = np.pad(values, [(0, now - before) for now, before in zip(new[path].shape, values.shape)])
    return traverse_util.unflatten_dict(new)
