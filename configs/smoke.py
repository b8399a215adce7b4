"""A tiny run that shows the loop works: under a minute on two cores.

python -m rawsr_jax.main --config=configs/smoke.py
"""

from ml_collections import ConfigDict

from rawsr_jax.training.config import default_config


def get_config() -> ConfigDict:
    config = default_config("fast", width=8, inner_width=16, inner=1)
    config.update(crop=32, batch_size=4, steps=100, log_every=50, validation_size=8)
    return config
