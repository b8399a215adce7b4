"""Sensor noise. A noise level is (2,): the shot and read terms of variance = shot * value + read (equation 2)."""

import jax
import jax.numpy as jnp
from jax import Array


def noise_variance(signal: Array, noise: Array) -> Array:
    """The variance at each value of `signal`, which is in sensor units of 0..1."""
    return noise[..., 0] * jnp.maximum(signal, 0) + noise[..., 1]


def add_noise(key: Array, signal: Array, noise: Array) -> Array:
    """Add heteroscedastic Gaussian noise. Values below zero stay, as they do above a real black level."""
    return signal + jax.random.normal(key, signal.shape) * jnp.sqrt(noise_variance(signal, noise) + 1e-20)
