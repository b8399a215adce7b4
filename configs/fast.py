"""The shipped model. docs/model-card.md has its hardware, time and scores.

python -m rawsr_jax.main --config=configs/fast.py --config.photos=FOLDER
"""

from ml_collections import ConfigDict

from rawsr_jax.training.config import default_config


def get_config() -> ConfigDict:
    config = default_config("fast")
    config.border = 4
    return config
