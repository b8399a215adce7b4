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
    if any(getattr(large, name) % getattr(small, name) for name in small.widenable):
        return False
    changeable = small.growable + small.widenable + ("sensor",) * (isinstance(small, Fast) and small.sensor != "xtrans")
    if small.sampling.cell is None and large.sampling.cell == RGGB:
        return False
    return dataclasses.replace(small, **{name: getattr(large, name) for name in changeable}) == large


def grown_variables(start: Weights, model: Upscaler, key: jax.Array) -> Any:
    """Variables for `model` under which it gives the same output as `start`, or for another sensor a like one."""
    narrow = dataclasses.replace(model, **{name: getattr(start.model, name) for name in model.widenable})
    variables = start.variables if start.model == narrow else _extended(start, narrow, key)
    return variables if narrow == model else _widened(variables, model, key)


def _extended(start: Weights, model: Upscaler, key: jax.Array) -> Any:
    """An array that has grown is filled up with zeros. A new one is initialised: new branches start at zero."""
    kept = start.variables if start.model.sampling == model.sampling else {"params": start.variables["params"]}
    old, new = traverse_util.flatten_dict(kept), traverse_util.flatten_dict(_fresh(model, key))
    for path, values in old.items():
        new[path] = np.pad(values, [(0, now - before) for now, before in zip(new[path].shape, values.shape)])
    return traverse_util.unflatten_dict(new)


def _widened(variables: Any, model: Upscaler, key: jax.Array) -> Any:
    """The old channels are spread evenly among the new, which keeps them together through splits, joins and shuffles.

    The new ones are initialised, and the old ones read nothing from them yet.
    """

    def spread(old: np.ndarray, fresh: jax.Array) -> np.ndarray:
        new = np.array(fresh)
        places = tuple(slice(None, None, now // before) for now, before in zip(new.shape, old.shape))
        new[..., places[-1]] = 0
        new[places] = old
        return new

    return jax.tree.map(spread, variables, _fresh(model, key))


def _fresh(model: Upscaler, key: jax.Array) -> Any:
    return jit_for_one_call(model.init)(key, blank_shot(sampling=model.sampling))
