"""Flax Linen models and their weights file."""

from rawsr_jax.models.base import Shot, Softening, Upscaler
from rawsr_jax.models.registry import build_model, register_model
from rawsr_jax.models.weights import Weights, load_weights

__all__ = ["Shot", "Softening", "Upscaler", "Weights", "build_model", "load_weights", "register_model"]
