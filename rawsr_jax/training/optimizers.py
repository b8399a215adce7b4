"""Optimisers and learning-rate schedules."""

import jax
import jax.numpy as jnp
import optax
from jax import Array
from ml_collections import ConfigDict

_WARM_UP_STEPS = 100
_PAPER_STEPS = 80_000


def build_optimizer(config: ConfigDict) -> optax.GradientTransformation:
    """The update for a learning rate of 1. The step scales it, since a schedule may follow the clock."""
    if config.optimizer == "adam":
        return optax.adamw(1.0, weight_decay=config.weight_decay)
    convolution = optax.contrib.MuonDimensionNumbers(reduction_axis=(0, 1, 2), output_axis=3)
    return optax.contrib.muon(
        1.0,
        beta=0.9,
        weight_decay=config.weight_decay,
        adam_b2=0.99,
        consistent_rms=0.2,
        muon_weight_dimension_numbers=lambda tree: jax.tree.map(lambda p: convolution if p.ndim == 4 else None, tree),
    )


def rate_share(schedule: str, step: Array, progress: Array) -> Array:
    """The share of the peak learning rate at `step`, which is `progress` (0..1) of the way through the run."""
    if schedule == "linear":
        return jnp.minimum((step + 1) / _WARM_UP_STEPS, 1) * jnp.maximum(1 - progress, 0)
    # Times 0.96 every 2,000 steps, then a twentieth from step 40,000. A shorter run keeps the shape.
    paper_step = jnp.round(progress * _PAPER_STEPS)
    return jnp.where(paper_step < 40_000, 0.96 ** (paper_step // 2_000), 0.05)
