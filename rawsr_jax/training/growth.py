"""Starting a larger network from the weights of a smaller one."""

import dataclasses
from typing import Any

import jax
import numpy as np
from flax import traverse_util

from rawsr_jax.models import Upscaler, Weights
from rawsr_jax.models.base import blank_shot


def can_grow(small: Upscaler, large: Upscaler) -> bool:
    """Whether `large` is `small`, with at most more of what that kind of model lets grow."""
    if type(small) is not type(large) or any(getattr(small, name) > getattr(large, name) for name in small.growable):
        return False
    return dataclasses.replace(small, **{name: getattr(large, name) for name in small.growable}) == large


def grown_variables(start: Weights, model: Upscaler, key: jax.Array) -> Any:
    """Variables for `model` under which it gives the same output as `start`.

    An array that has grown is filled up with zeros. A new one is initialised: new branches start at zero.
    """
    if start.model == model:
        return start.variables
    old, new = (traverse_util.flatten_dict(v) for v in (start.variables, jax.jit(model.init)(key, blank_shot())))
    for path, values in old.items():
        new[path] = np.pad(values, [(0, now - before) for now, before in zip(new[path].shape, values.shape)])
    return traverse_util.unflatten_dict(new)
