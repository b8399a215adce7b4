"""The shipped model for X-Trans sensors. docs/model-card.md has its hardware, time and scores.

python -m rawsr_jax.main --config=configs/fast_xtrans.py --config.photos=FOLDER
"""

from ml_collections import ConfigDict

from rawsr_jax.training.config import fast_config


def get_config() -> ConfigDict:
    config = fast_config("xtrans")
    config.border = 8
    return config
