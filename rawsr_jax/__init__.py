"""Super-resolution from camera raw files, in JAX."""

import importlib
from typing import TYPE_CHECKING, Any

from rawsr_jax.errors import InputError

if TYPE_CHECKING:
    from rawsr_jax import ops
    from rawsr_jax.engine.interpolation import interpolate
    from rawsr_jax.photo.upscaling import upscale, upscale_files

__version__ = "0.3.0"
__all__ = ["InputError", "interpolate", "ops", "upscale", "upscale_files"]
_HOMES = {"interpolate": "engine.interpolation", "upscale": "photo.upscaling", "upscale_files": "photo.upscaling"}


def __getattr__(name: str) -> Any:
    """Import on first use, so that `rawsr --help` does not wait for JAX, nor training for rawpy."""
    if name == "ops":
        return importlib.import_module("rawsr_jax.ops")
    if name in _HOMES:
        return getattr(importlib.import_module(f"rawsr_jax.{_HOMES[name]}"), name)
    raise AttributeError(f"module 'rawsr_jax' has no attribute {name!r}")
