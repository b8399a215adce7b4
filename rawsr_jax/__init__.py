"""Super-resolution from camera raw files, in JAX."""

import importlib
from typing import TYPE_CHECKING, Any

from rawsr_jax.errors import InputError

if TYPE_CHECKING:
    from rawsr_jax import models, ops
    from rawsr_jax.app.upscaling import upscale, upscale_files
    from rawsr_jax.interpolator.interpolation import interpolate
    from rawsr_jax.pipeline.arrays import restore

__version__ = "0.6.7"
__all__ = ["InputError", "interpolate", "models", "ops", "restore", "upscale", "upscale_files"]
_HOMES = {
    "interpolate": "interpolator.interpolation",
    "restore": "pipeline.arrays",
    "upscale": "app.upscaling",
    "upscale_files": "app.upscaling",
}


def __getattr__(name: str) -> Any:
    """Import on first use, so that `rawsr --help` does not wait for JAX, nor training for rawpy."""
    if name in ("models", "ops"):
        return importlib.import_module(f"rawsr_jax.{name}")
    if name in _HOMES:
        return getattr(importlib.import_module(f"rawsr_jax.{_HOMES[name]}"), name)
    raise AttributeError(f"module 'rawsr_jax' has no attribute {name!r}")
